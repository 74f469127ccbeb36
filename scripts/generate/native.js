// The tables of libofframp, and the datatypes of the kernels.
import { NOTICE, camelCase, collectives, datatypes, lines } from "./definitions.js";

const constant = (prefix, value) => `${prefix}_${value.toUpperCase().replaceAll("-", "_")}`;
const pascalCase = (name) => camelCase(`_${name}`);

const collectiveRow = ({ NAME, layout, input, result }) =>
  `    [OFFRAMP_${NAME}] = {${constant("LAYOUT", layout)}, ${constant("RANKS", input)}, ${constant("RANKS", result)}},`;

/** The struct of core/native/kernels/formats.h that reads and writes its elements. */
function formatOf({ name, kind, bytes }) {
  if (kind !== "float") return `Plain<${kind === "signed" ? "" : "u"}int${8 * bytes}_t>`;
  return { 4: "Plain<float>", 8: "Plain<double>" }[bytes] ?? pascalCase(name);
}

const callable = collectives.filter(({ scope }) => scope !== "internal");

export const files = {
  "clients/c/gen/tables.h": `// ${NOTICE}
#pragma once

#include "../offramp.h"

static const uint8_t TYPE_BYTES[] = {
${lines(datatypes, ({ NAME, bytes }) => `    [OFFRAMP_${NAME}] = ${bytes},`)}
};

// A collective that callers cannot start has LAYOUT_UNKNOWN.
typedef enum { LAYOUT_UNKNOWN, LAYOUT_VECTOR, LAYOUT_GATHER, LAYOUT_SCATTER, LAYOUT_EXCHANGE } buffer_layout;
typedef enum { RANKS_NONE, RANKS_ALL, RANKS_ROOT, RANKS_ALL_BUT_FIRST } rank_set;

typedef struct {
  buffer_layout layout;
  rank_set input, result;
} collective_traits;

static const collective_traits COLLECTIVES[] = {
${lines(callable, collectiveRow)}
};
`,

  "core/native/kernels/gen/datatypes.h": `// ${NOTICE}
// clang-format off
#pragma once

// X(name, bytes, whether it is a float, format), in the order of their numbers, from 1.
#define OFFRAMP_DATATYPES(X) \\
${lines(datatypes, (type) => `  X(k${pascalCase(type.name)}, ${type.bytes}, ${type.kind === "float"}, ${formatOf(type)}) \\`)}

`,
};

export const enums = {
  "clients/c/offramp.h": {
    collectives: lines(callable, ({ NAME, number }) => `  OFFRAMP_${NAME} = ${number},`),
    datatypes: lines(datatypes, ({ NAME, number }) => `  OFFRAMP_${NAME} = ${number},`),
  },
};
