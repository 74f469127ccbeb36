// FFTW's MPI library, for which Debian has no program.
import { compile } from "../mpi-lab.js";
import { linesLike } from "./files.js";

export const packages = ["libfftw3-mpi-dev"];

export const prepare = async (folder) => [
  await compile({ folder }, "test/bench/applications/fftw.c", "-lfftw3_mpi", "-lfftw3"),
];

export const result = (_, printed) => linesLike(/^hash /, printed);
