// Preloaded into agents, so that links fall idle in a second or so.
const every = setInterval;
const sweepMs = Number(process.env.SWEEP_MS);
globalThis.setInterval = (work, ms, ...rest) => every(work, ms === sweepMs ? 300 : ms, ...rest);
