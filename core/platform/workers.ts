/** A BlueField-3 has 16 cores. Each thread has its own connections, so more threads need an explicit setting. */
const MAX_DEFAULT_WORKERS = 16;

/** The default of `tuning.workers`. A host gets one thread, as its ranks need the cores. */
export const defaultWorkers = (onDpu: boolean, cores: number): number =>
  onDpu ? Math.min(cores, MAX_DEFAULT_WORKERS) : 1;
