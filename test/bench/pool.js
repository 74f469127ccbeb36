// Times a put and a get of one segment, beside writing and syncing the same bytes to a file on the pool's disk.
//
//   node test/bench/pool.js [MiB]
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "offramp";
import { startLab } from "../../dist/cli/lab/lab.js";
import { median } from "./median.js";

const MIB = Number(process.argv[2] ?? 256);
const ROUNDS = 7;

const lab = await startLab({
  nodes: 1,
  link: "tcp",
  config: { pool: { limit_bytes: `${2 * MIB} MiB`, share_bytes: `${MIB} MiB` } },
});
try {
  await lab.paired();
  const client = await connect({ socket: lab.nodes[0].host.socket });
  const [bytes, into] = [Buffer.alloc(MIB * 2 ** 20, "offramp"), Buffer.alloc(MIB * 2 ** 20)];
  const file = join(lab.folder, "plain");
  const ways = {
    put: () => client.pool.put("bench", bytes),
    "write and fsync": () => writeFileSync(file, bytes, { flush: true }),
    get: () => client.pool.get("bench", { into }),
    "read, cached": () => readFileSync(file),
  };
  const seconds = Object.fromEntries(Object.keys(ways).map((name) => [name, []]));
  // Interleaved, so that a slow spell of the disk falls on all alike.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, way] of Object.entries(ways)) {
      const start = performance.now();
      await way();
      seconds[name].push((performance.now() - start) / 1000);
    }
  }
  for (const [name, times] of Object.entries(seconds)) {
    console.log(`${name.padEnd(16)} ${(bytes.length / median(times) / 1e9).toFixed(2)} GB/s`);
  }
  if (!bytes.equals(into)) throw new Error("the segment came back changed");
  await client.close();
} finally {
  await lab.stop();
}
