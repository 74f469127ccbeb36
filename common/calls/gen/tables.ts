// Generated from common/calls/*.toml by `npm run generate`. Do not edit.

export const DATATYPES = {
  i8: { number: 1, kind: "signed", bytes: 1, fractionBits: 0, array: Int8Array },
  i16: { number: 2, kind: "signed", bytes: 2, fractionBits: 0, array: Int16Array },
  i32: { number: 3, kind: "signed", bytes: 4, fractionBits: 0, array: Int32Array },
  i64: { number: 4, kind: "signed", bytes: 8, fractionBits: 0, array: BigInt64Array },
  u8: { number: 5, kind: "unsigned", bytes: 1, fractionBits: 0, array: Uint8Array },
  u16: { number: 6, kind: "unsigned", bytes: 2, fractionBits: 0, array: Uint16Array },
  u32: { number: 7, kind: "unsigned", bytes: 4, fractionBits: 0, array: Uint32Array },
  u64: { number: 8, kind: "unsigned", bytes: 8, fractionBits: 0, array: BigUint64Array },
  f16: { number: 9, kind: "float", bytes: 2, fractionBits: 10, array: Uint16Array },
  bf16: { number: 10, kind: "float", bytes: 2, fractionBits: 7, array: Uint16Array },
  f32: { number: 11, kind: "float", bytes: 4, fractionBits: 23, array: Float32Array },
  f64: { number: 12, kind: "float", bytes: 8, fractionBits: 52, array: Float64Array },
} as const;

export const COLLECTIVES = {
  barrier: { number: 1, layout: "vector", input: "none", result: "none", reduces: false, rooted: false, scope: "group" },
  allreduce: { number: 2, layout: "vector", input: "all", result: "all", reduces: true, rooted: false, scope: "group" },
  broadcast: { number: 3, layout: "vector", input: "root", result: "all", reduces: false, rooted: true, scope: "group" },
  reduce: { number: 4, layout: "vector", input: "all", result: "root", reduces: true, rooted: true, scope: "group" },
  allgather: { number: 5, layout: "gather", input: "all", result: "all", reduces: false, rooted: false, scope: "group" },
  gather: { number: 6, layout: "gather", input: "all", result: "root", reduces: false, rooted: true, scope: "group" },
  scatter: { number: 7, layout: "scatter", input: "root", result: "all", reduces: false, rooted: true, scope: "group" },
  alltoall: { number: 8, layout: "exchange", input: "all", result: "all", reduces: false, rooted: false, scope: "group" },
  reduceScatter: { number: 9, layout: "scatter", input: "all", result: "all", reduces: true, rooted: false, scope: "group" },
  scan: { number: 10, layout: "vector", input: "all", result: "all", reduces: true, rooted: false, scope: "group" },
  exscan: { number: 11, layout: "vector", input: "all", result: "all-but-first", reduces: true, rooted: false, scope: "group" },
  send: { number: 12, layout: "vector", input: "all", result: "none", reduces: false, rooted: false, scope: "pair" },
  receive: { number: 13, layout: "vector", input: "none", result: "all", reduces: false, rooted: false, scope: "pair" },
  split: { number: 14, layout: "gather", input: "all", result: "all", reduces: false, rooted: false, scope: "internal" },
} as const;
