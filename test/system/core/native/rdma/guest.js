// Runs in the machine that vm.ts boots. Each line in names a function to call, and each line out says how it went.
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { loadBundle } from "../../../../../dist/core/platform/bundle.js";

const steps = loadBundle(process.argv[2]);
const say = (answer) => console.log(JSON.stringify(answer));

say({});
for await (const line of createInterface(process.stdin)) {
  const { module, name } = JSON.parse(line);
  try {
    await steps[module][name]();
    say({});
  } catch (error) {
    say({ error: inspect(error) });
  }
}
