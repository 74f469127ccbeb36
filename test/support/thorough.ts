// Costly grids have a short form, which keeps a case of every kind. `npm run test:long` runs them whole.
export const THOROUGH = Boolean(process.env.THOROUGH);

/** The cases of both forms, and then those that only repeat them: on another MPI, say. */
export const withRepeats = <Case>(cases: Case[], repeats: Case[]) => (THOROUGH ? [...cases, ...repeats] : cases);
