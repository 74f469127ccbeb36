// A host whose first data address is on a port without RDMA.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { getStatus } from "../../../../../dist/cli/agent-status.js";
import { eventually, run } from "./support.js";

const CLI = "/guest/offramp/dist/cli/main.js";
const [PLAIN, ROCE] = ["10.8.0.1", "10.8.1.1"];

/** Node 3 is as in nodes.ts. Returns what stops the agent. */
function start(name, ...settings) {
  const flags = ["--config", `/guest/${name}/offramp.toml`, ...settings.flatMap((setting) => ["--set", setting])];
  const agent = spawn(process.execPath, [CLI, "agent", ...flags], { stdio: ["ignore", 2, 2] });
  const ended = once(agent, "exit");
  return () => (agent.kill("SIGKILL"), ended);
}

const linkOfDpu = async () => {
  const [{ link, dataAddress }] = (await getStatus("/guest/dpu3/agent.sock")).pairings;
  return link && `${link} ${dataAddress}`;
};
const untilLink = (expected) => eventually(async () => assert.equal(await linkOfDpu(), expected), 500);

export async function everyAddress() {
  run("sh", "-ec", `ip link add d1 up type dummy; ip address add ${PLAIN}/24 dev d1`);
  const host = ["network.listen=*", "network.port=11000", "network.data_port=11001", "pairing.data=10.8.0.0/16"];
  const startDpu = () => start("dpu3", "network.listen=127.0.0.3", "network.fabric=d1", "pairing.host=127.0.0.1:11000");
  const stops = [start("host3", ...host), startDpu()];
  try {
    await untilLink(`tcp ${PLAIN}`);
    run("ip", "address", "add", `${ROCE}/24`, "dev", "d0");
    await untilLink(`rdma ${ROCE}`);

    // With both addresses there from the start, its first link is already RDMA.
    await stops.pop()();
    stops.push(startDpu());
    const first = await eventually(async () => (await linkOfDpu()) || assert.fail("it has no link yet"), 200);
    assert.equal(first, `rdma ${ROCE}`);
  } finally {
    await Promise.all(stops.map((stop) => stop()));
  }
}
