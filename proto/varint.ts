import type protobuf from "protobufjs/minimal.js";

/**
 * Reads a uint64 as a number. The generated decoders are rewritten to call this (scripts/build.js): going through a
 * Long object took a sixth of the function calls that forward a collective.
 */
export function readUint64(reader: protobuf.Reader): number {
  let value = 0;
  for (let weight = 1; weight < 2 ** 70 && reader.pos < reader.len; weight *= 128) {
    const byte = reader.buf[reader.pos++]!;
    value += (byte & 127) * weight;
    if (value > Number.MAX_SAFE_INTEGER) throw new RangeError("a 64-bit field is above 2^53 - 1");
    if (byte < 128) return value;
  }
  throw new RangeError("a 64-bit field is cut short, or too long");
}
