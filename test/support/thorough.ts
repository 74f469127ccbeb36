// Costly grids have a short form, which keeps a case of every kind. `npm run test:long` runs them whole.
export const THOROUGH = Boolean(process.env.THOROUGH);
