// Preloaded into a lab. While the file `corrupt` is beside a rank's socket, that rank's large alltoalls are wrong.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

const [, program, argument] = process.argv;
if (program.endsWith("selftest/rank.js") && existsSync(join(dirname(JSON.parse(argument).socket), "corrupt"))) {
  const { Group } = await import("../../../../dist/clients/typescript/group.js");
  const { alltoall } = Group.prototype;
  Group.prototype.alltoall = async function (buffer, options) {
    const result = await alltoall.call(this, buffer, options);
    if (options.into.length > 9000) options.into[9000]++;
    return result;
  };
}
