// The lab's dma link where Yama lets a process reach only its descendants, as on Ubuntu.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { getStatus } from "../../../../../dist/cli/agent-status.js";
import { runAgent } from "../../../../../dist/cli/run-agent.js";
import { PairingState } from "../../../../../dist/common/api.js";
import { allEnded, startRanks } from "./programs.js";
import { eventually, run } from "./support.js";

const USER = 991;
/** As in nodes.ts. */
const HOMES = ["/guest/host2", "/guest/dpu2"];
const host = { ip: "10.9.2.1", socket: "/guest/host2/agent.sock" };

/** In a guest.js of their own, since root may reach any process. */
export async function serve() {
  for (const home of HOMES) await runAgent({ config: `${home}/offramp.toml` });
}

export async function ptraceScope() {
  writeFileSync("/proc/sys/kernel/yama/ptrace_scope", "1");
  run("chown", "-R", `${USER}:${USER}`, ...HOMES);
  const agents = spawn(process.execPath, process.argv.slice(1), { uid: USER, gid: USER, stdio: ["pipe", 2, 2] });
  try {
    agents.stdin.write(`${JSON.stringify({ module: "yama", name: "serve" })}\n`);
    await eventually(async () => {
      const [{ state, link }] = (await getStatus(host.socket)).pairings;
      assert.deepEqual({ state, link }, { state: PairingState.PAIRED, link: "dma" });
    }, 500);
    await allEnded(
      startRanks([host, host], "rank", "yama", (rank) => ({ uid: USER, env: rank && { ANY_PTRACER: 1 } })),
    );
  } finally {
    agents.kill("SIGKILL");
  }
}
