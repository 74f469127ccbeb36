// The HPC Challenge suite, on its own example input with a grid of 1 x 2 and a matrix of order 500.
import { readFileSync } from "node:fs";
import { linesLike, takeOutput, writeInputs } from "./files.js";

export const packages = ["libopenblas0-serial", "hpcc"];

export function prepare(folder) {
  const example = readFileSync("/usr/share/doc/hpcc/examples/_hpccinf.txt", "utf8");
  writeInputs(folder, { "hpccinf.txt": [example.replace(/^\d+(?= +Ps$)/m, "1").replace(/^\d+(?= +Ns$)/m, "500")] });
  return ["hpcc"];
}

/** Its other figures are speeds, or come from numbers that are seeded by the clock. */
const CHECKS = /^(Success|HPL_[RABX]norm[1I]|PTRANS_residual|MPIFFT_maxErr|MPIRandomAccess(_LCG)?_Errors)=/;

export function result(folder) {
  const checks = linesLike(CHECKS, takeOutput(folder, "hpccoutf.txt").toString());
  if (!checks.includes("Success=1")) throw new Error(`HPCC failed its own checks:\n${checks}`);
  return checks;
}
