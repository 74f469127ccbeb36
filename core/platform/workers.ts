/** Each thread takes about 21 MiB, and a DPU agent must stay under 256 MiB. */
const MOST_WORKERS_BY_DEFAULT = 6;

/** For an unset `tuning.workers`. A host's cores are its ranks'. */
export const defaultWorkers = (onDpu: boolean, cores: number): number =>
  onDpu ? Math.min(cores, MOST_WORKERS_BY_DEFAULT) : 1;
