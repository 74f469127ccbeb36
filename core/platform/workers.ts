/** The cores of a BlueField-3. Each thread has connections of its own, so more must be asked for. */
const MOST_WORKERS_BY_DEFAULT = 16;

/** For an unset `tuning.workers`. A host's cores are its ranks'. */
export const defaultWorkers = (onDpu: boolean, cores: number): number =>
  onDpu ? Math.min(cores, MOST_WORKERS_BY_DEFAULT) : 1;
