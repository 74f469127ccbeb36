// Starting 64 ranks of /bin/true over 4 nodes, beside mpiexec.mpich with 64 local ones; then what printing does to the
// agents' memory. It runs itself in a network namespace of its own.
// FIRST includes the TLS handshakes and the agents' first run of this code; later rounds find both done.
// Usage: node test/bench/launch.js [--ranks 64] [--rounds 9] [--size 1G]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { credentials } from "@grpc/grpc-js";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { CLI } from "../../dist/cli/lab/agent.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { formatTable } from "../../dist/cli/table.js";
import { JobsClient, SpawnRequest } from "../../dist/common/api.js";
import { CHANNEL_OPTIONS } from "../../dist/common/grpc/grpc.js";
import { formatBytes } from "../../dist/common/units.js";
import { runIsolated } from "./isolated.js";
import { median } from "./median.js";

const NODES = 4;
const TIMEOUT_MS = 120_000;

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Returns the number of bytes that it printed. */
async function execute([program, ...args], env) {
  const child = spawn(program, args.map(String), { env, stdio: ["pipe", "pipe", "inherit"], timeout: TIMEOUT_MS });
  let bytes = 0;
  child.stdout.on("data", (chunk) => (bytes += chunk.length));
  const [status] = await once(child, "close");
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${status}`);
  return bytes;
}

/** All that `offramp run` does once it has loaded: from connecting to the agent until the job's end. */
async function launch(lab, processes) {
  const client = new JobsClient(`unix:${lab.nodes[0].host.socket}`, credentials.createInsecure(), CHANNEL_OPTIONS);
  const stream = client.run({ deadline: Date.now() + TIMEOUT_MS });
  const hosts = lab.nodes.map(({ name, host }) => ({ name, address: host.address }));
  const spawn = SpawnRequest.fromPartial({
    commands: [{ program: "/bin/true", processes }],
    hosts,
    environment: lab.env,
  });
  stream.end({ body: { $case: "spawn", spawn } });
  const { end } = (await stream.toArray()).at(-1).body;
  client.close();
  if (end.failure) throw new Error(end.failure.message);
}

async function measureStarts(lab, { ranks, rounds }) {
  const ways = {
    "mpiexec.mpich, local": () => execute(["mpiexec.mpich", "-n", ranks, "/bin/true"], lab.env),
    [`Jobs.Run, ${NODES} nodes`]: () => launch(lab, ranks),
    "offramp run, with Node's start-up": () =>
      execute([process.execPath, CLI, "run", "-n", ranks, "/bin/true"], lab.env),
  };
  const times = Object.keys(ways).map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, way] of Object.values(ways).entries()) times[index].push(await timed(way));
  }
  const rows = Object.keys(ways).map((name, index) => {
    const [first] = times[index];
    return [name, ...[first, median(times[index]), median(times[index]) / median(times[0])].map(formatNumber)];
  });
  console.log(formatTable([[`${ranks} x /bin/true`, "FIRST ms", "MEDIAN ms", "RATIO"], ...rows]), "\n");
}

/** Each rank's bytes cross a DPU's agent, its host's and the head. An eighth goes first, so that growth shows. */
async function measurePrinting(lab, bytes) {
  const agents = [lab.nodes[1].dpu, lab.nodes[1].host, lab.nodes[0].host];
  const mib = (field) =>
    agents.map(
      ({ pid }) => new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024,
    );
  const rows = [["resident before", ...mib("VmRSS").map(formatNumber), ""]];
  for (const size of [Math.ceil(bytes / 8), bytes]) {
    for (const { pid } of agents) writeFileSync(`/proc/${pid}/clear_refs`, "5");
    const printer = ["sh", "-c", `yes ${"x".repeat(79)} | head -c ${size}`];
    const ms = await timed(async () => {
      const printed = await execute([process.execPath, CLI, "run", "--host", "dpu1", ...printer], lab.env);
      if (printed !== size) throw new Error(`${printed} of ${size} bytes arrived`);
    });
    rows.push([`peak for ${formatBytes(size)}`, ...[...mib("VmHWM"), size / 1000 / ms].map(formatNumber)]);
  }
  console.log(formatTable([["A rank on dpu1 prints", ...agents.map(({ name }) => `${name} MiB`), "MB/s"], ...rows]));
}

const text = (value) => ({ type: "string", default: value });
const options = { ranks: text("64"), rounds: text("9"), size: text("1G"), isolated: { type: "boolean" } };
const { values } = parseArgs({ options });
if (!/^[1-9]\d{0,3}$/.test(values.ranks) || !/^[1-9]\d{0,2}$/.test(values.rounds)) {
  throw new Error("--ranks takes a number from 1 to 4096, and --rounds one from 1 to 999");
}
const [bytes] = parseSizes(values.size);

if (values.isolated) {
  const lab = await startLab({ nodes: NODES });
  try {
    await lab.paired();
    await measureStarts(lab, { ranks: Number(values.ranks), rounds: Number(values.rounds) });
    await measurePrinting(lab, bytes);
  } finally {
    await lab.stop();
  }
} else {
  const self = [process.execPath, fileURLToPath(import.meta.url), ...process.argv.slice(2), "--isolated"];
  process.stdout.write(await runIsolated(self));
}
