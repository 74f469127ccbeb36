// Derives each language's datatypes and collectives from common/calls/*.toml. The output is committed, so that users
// can build from proto/, offramp.h or the Python package alone. With --check it writes nothing, and fails if any is stale.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { collectives, datatypes, lines } from "./definitions.js";
import * as native from "./native.js";
import * as python from "./python.js";
import * as typescript from "./typescript.js";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));

const protoEnums = {
  "proto/offramp/v1/common.proto": {
    collectives: lines(
      collectives,
      ({ NAME, number, summary }) => `  // ${summary}\n  COLLECTIVE_${NAME} = ${number};`,
    ),
    datatypes: lines(datatypes, ({ NAME, number }) => `  DATA_TYPE_${NAME} = ${number};`),
  },
};

/** A public file that is otherwise written by hand gets an enum's values between a marker line and the closing brace. */
function withEnums(path, enums) {
  const text = readFileSync(path, "utf8").split("\n");
  for (const [table, values] of Object.entries(enums)) {
    const marker = `  // Generated from common/calls/${table}.toml.`;
    const start = text.indexOf(marker) + 1;
    if (start === 0) throw new Error(`${path} lacks the line "${marker}"`);
    const length = text.slice(start).findIndex((line) => line.startsWith("}"));
    text.splice(start, length, ...values.split("\n"));
  }
  return text.join("\n");
}

const files = { ...typescript.files, ...python.files, ...native.files };
for (const [path, enums] of Object.entries({ ...protoEnums, ...native.enums })) files[path] = withEnums(path, enums);

for (const [path, text] of Object.entries(files)) {
  if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} does not match common/calls/*.toml. Run \`npm run generate\`.`);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}
