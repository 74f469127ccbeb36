// Reads and checks common/calls/datatypes.toml and collectives.toml.
import { readFileSync } from "node:fs";
import { parse } from "smol-toml";
import { z } from "zod";

export const NOTICE = "Generated from common/calls/*.toml by `npm run generate`. Do not edit.";

const Datatype = z
  .strictObject({
    number: z.int().positive(),
    kind: z.enum(["signed", "unsigned", "float"]),
    bytes: z.literal([1, 2, 4, 8]),
    fraction_bits: z.int().positive().optional(),
    dtype: z.string(),
  })
  .refine((type) => (type.kind === "float") === "fraction_bits" in type, "floats, and only floats, have fraction_bits")
  .refine(
    ({ bytes, fraction_bits }) => bytes < 4 || [undefined, bytes === 4 ? 23 : 52].includes(fraction_bits),
    "the kernels have only IEEE 754's floats of 4 and 8 bytes",
  );

/** The block layouts that common/calls/shape.ts can check, as layout, input and result. */
const BLOCK_FORMS = ["gather all all", "gather all root", "scatter all all", "scatter root all", "exchange all all"];

const Collective = z
  .strictObject({
    number: z.int().positive(),
    summary: z.string(),
    layout: z.enum(["vector", "gather", "scatter", "exchange"]),
    input: z.enum(["all", "root", "none"]).default("all"),
    result: z.enum(["all", "root", "all-but-first", "none"]).default("all"),
    reduces: z.boolean().default(false),
    scope: z.enum(["group", "pair", "internal"]).default("group"),
  })
  .refine(
    ({ layout, input, result }) => layout === "vector" || BLOCK_FORMS.includes(`${layout} ${input} ${result}`),
    `with blocks, layout, input and result must be one of: ${BLOCK_FORMS.join("; ")}`,
  );

function read(file, Entry) {
  const text = readFileSync(new URL(`../../common/calls/${file}`, import.meta.url), "utf8");
  const { data, error } = z.record(z.string().regex(/^[a-z][a-z0-9_]*$/), Entry).safeParse(parse(text));
  if (error) throw new Error(`common/calls/${file}:\n${z.prettifyError(error)}`);
  return Object.entries(data).map(([name, entry], index) => {
    // The C and C++ tables are arrays with no gaps.
    if (entry.number !== index + 1) throw new Error(`common/calls/${file}: ${name} must have the number ${index + 1}`);
    return { name, NAME: name.toUpperCase(), ...entry };
  });
}

export const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
export const lines = (items, line) => items.map(line).join("\n");

export const datatypes = read("datatypes.toml", Datatype);

export const collectives = read("collectives.toml", Collective).map((collective) => ({
  ...collective,
  rooted: collective.input === "root" || collective.result === "root",
  hasBuffer: collective.input !== "none" || collective.result !== "none",
  takesCounts: collective.layout !== "vector",
}));

/** Each of these gets a method. Those of send and receive are written by hand, as their arguments differ. */
export const groupCollectives = collectives.filter(({ scope }) => scope === "group");
