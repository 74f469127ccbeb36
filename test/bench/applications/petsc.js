// PETSc's tutorial that solves a system from a file, on neighbourhood collectives. The matrix is a scale-free graph's
// Laplacian, whose halo is most of the vector. A grid's halo is too small to show in the time.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../isolated.js";
import { compile } from "../mpi-lab.js";
import { hashOutputs, linesLike } from "./files.js";

export const packages = ["libpetsc-real3.18-dev", "libpetsc3.18-dev-examples", "pkgconf"];

const TUTORIAL = "/usr/share/petsc/3.18/share/petsc/examples/src/ksp/ksp/tutorials/ex10.c";
const [VERTICES, EDGES_PER_VERTEX, SHIFT] = [400_000, 3, 1e-3];
const [MATRIX_CLASS, VECTOR_CLASS] = [1211216, 1211214];

/** Each vertex with its neighbours, in order. An early vertex draws more edges; the labels are scattered to balance. */
function graphRows() {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const label = (vertex) => (vertex * 154_871) % VERTICES;
  const rows = Array.from({ length: VERTICES }, (_, row) => [row]);
  for (let vertex = 1; vertex < VERTICES; vertex++) {
    for (let edge = 0; edge < EDGES_PER_VERTEX; edge++) {
      const [from, to] = [vertex, Math.floor(vertex * random() ** 2)].map(label);
      rows[from].push(to);
      rows[to].push(from);
    }
  }
  return rows.map((row) => [...new Set(row)].sort((a, b) => a - b));
}

/** A matrix and a right-hand side in PETSc's binary format, which is big-endian. */
function encodeSystem(rows) {
  const integers = (values) => Buffer.from(Int32Array.from(values).buffer).swap32();
  const reals = (values) => Buffer.from(Float64Array.from(values).buffer).swap64();
  const columns = rows.flat();
  return Buffer.concat([
    integers([MATRIX_CLASS, VERTICES, VERTICES, columns.length]),
    integers(rows.map((row) => row.length)),
    integers(columns),
    reals(rows.flatMap((row, index) => row.map((column) => (column === index ? row.length - 1 + SHIFT : -1)))),
    integers([VECTOR_CLASS, VERTICES]),
    reals(rows.map((_, index) => Math.sin(index))),
  ]);
}

export async function prepare(folder) {
  writeFileSync(join(folder, "graph"), encodeSystem(graphRows()));
  const flags = (await run(["pkg-config", "--cflags", "--libs", "petsc"])).trim().split(/\s+/);
  return [
    ...[await compile({ folder }, TUTORIAL, ...flags, "-lm"), "-f", "graph", "-sf_type", "neighbor"],
    ...["-ksp_type", "cg", "-pc_type", "jacobi", "-ksp_rtol", 1e-12, "-ksp_view_solution", "binary:solution"],
  ];
}

export const result = (folder, printed) =>
  `${linesLike(/^(Number of iterations|Residual norm)/, printed)}\n${hashOutputs(folder, "solution")}`;
