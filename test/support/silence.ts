/** The silence limit of the tests' agents, which vitest.config.js sets. */
export const SILENCE_SECONDS = Number(process.env.OFFRAMP_LAB_SILENCE_SECONDS);
