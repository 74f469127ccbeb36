// SpFFT, the sparse 3-D FFT library of SIRIUS, for which Debian has no program.
import { compile } from "../mpi-lab.js";

export const packages = ["libspfft-dev"];

export const prepare = async (folder) => [
  await compile({ folder }, "test/bench/applications/spfft.cc", "-DOMPI_SKIP_MPICXX", "-lspfft", "-lstdc++"),
];

export { result } from "./fftw.js";
