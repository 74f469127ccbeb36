import { NOTICE, camelCase, collectives, datatypes, groupCollectives, lines } from "./definitions.js";

/** JavaScript has no portable array of narrow floats, so they are held as unsigned integers. */
function arrayOf({ kind, bytes }) {
  const family = kind === "signed" ? "Int" : kind === "float" && bytes >= 4 ? "Float" : "Uint";
  return `${bytes === 8 && kind !== "float" ? "Big" : ""}${family}${8 * bytes}Array`;
}

const datatypeRow = (type) =>
  `  ${type.name}: { number: ${type.number}, kind: "${type.kind}", bytes: ${type.bytes}, ` +
  `fractionBits: ${type.fraction_bits ?? 0}, array: ${arrayOf(type)} },`;

const collectiveRow = ({ name, number, layout, input, result, reduces, rooted, scope }) =>
  `  ${camelCase(name)}: { number: ${number}, layout: "${layout}", input: "${input}", result: "${result}", ` +
  `reduces: ${reduces}, rooted: ${rooted}, scope: "${scope}" },`;

function optionsOf({ layout, reduces, rooted, takesCounts }) {
  const blocks = layout === "exchange" ? "AlltoallOptions" : takesCounts && "CountsOptions";
  const parts = [reduces ? "ReduceOptions" : layout !== "exchange" && "CallOptions", rooted && "RootOptions", blocks];
  return parts.filter(Boolean).join(" & ");
}

function method({ name, number, summary, hasBuffer }) {
  const parameters = hasBuffer
    ? `buffer: TypedArray, options?: CollectiveOptions["${camelCase(name)}"]`
    : "options?: WaitOptions";
  return `
  /** ${summary} */
  ${camelCase(name)}(${parameters}): Promise<CallResult> {
    return this.#start(${number}, ${hasBuffer ? "buffer" : "undefined"}, options);
  }`;
}

const withBuffers = groupCollectives.filter(({ hasBuffer }) => hasBuffer);

export const files = {
  "common/calls/gen/tables.ts": `// ${NOTICE}

export const DATATYPES = {
${lines(datatypes, datatypeRow)}
} as const;

export const COLLECTIVES = {
${lines(collectives, collectiveRow)}
} as const;
`,

  "clients/typescript/gen/collectives.ts": `// ${NOTICE}
import type { AlltoallOptions, CallOptions, CallResult, CountsOptions, ReduceOptions, RootOptions } from "../types.js";
import type { TypedArray, WaitOptions } from "../types.js";

/** The options of each collective that takes a buffer. */
export interface CollectiveOptions {
${lines(withBuffers, (collective) => `  ${camelCase(collective.name)}: ${optionsOf(collective)};`)}
}

type Start = (collective: number, buffer: TypedArray | undefined, options?: WaitOptions) => Promise<CallResult>;

/** The collectives of a Group. */
export class Collectives {
  readonly #start: Start;

  /** @internal */
  constructor(start: Start) {
    this.#start = start;
  }
${lines(groupCollectives, method)}
}
`,
};
