import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfig } from "../../../../core/platform/config/config.js";
import { eventually, offramp, pairingsOf, saying } from "../../core/groups/failures/support.js";
import { clientOf, useLab } from "../../../support/cluster.js";

const lab = useLab({ dpusPerNode: [1, 0], config: { limits: { memory_bytes: 10 * 2 ** 20 } } });

async function doctor(...args: string[]) {
  const { status, stdout, stderr } = await offramp(lab(), "doctor", "--json", ...args);
  expect(stderr).toBe("");
  const { checks, side } = JSON.parse(stdout);
  return { status, side, faults: checks.filter(({ remedy }) => remedy) };
}

test("finds nothing wrong with a host, a DPU, or a host with no card", async () => {
  const [first, second] = lab().nodes;
  const { status, stdout } = await offramp(lab(), "doctor");
  expect(stdout).toMatch(/^ok +pairing +paired with dpu0[^]*\nNo problem found\.\n$/m);
  expect(status).toBe(0);
  expect(await doctor("--config", first.dpu!.config)).toEqual({ status: 0, side: "dpu", faults: [] });
  expect(await doctor("--socket", second.host.socket)).toEqual({ status: 0, side: "host", faults: [] });
});

test("warns of a user near a limit", async () => {
  const client = await clientOf({ socket: lab().nodes[0].host.socket });
  await client.allocate(Uint8Array, 9 * 2 ** 20);
  expect(await doctor()).toMatchObject({
    status: 1,
    faults: [{ id: "user-limits", summary: saying("9 MiB of the 10 MiB") }],
  });
});

test("blames a stopped DPU's agent there, and the pairing on its host", async () => {
  const { host, dpu } = lab().nodes[0];
  expect(await offramp(lab(), "status", "--dpus", "2", "--socket", host.socket)).toMatchObject({
    status: 2,
    stdout: saying("1 of 2 DPUs are paired"),
  });
  await dpu!.stop();
  await eventually(async () => expect((await pairingsOf(host))[0].reason).toContain("data link is down"));
  expect(await doctor()).toMatchObject({
    status: 2,
    faults: [{ id: "pairing", summary: "the DPU's agent is not running", remedy: saying("restart offramp-dpu") }],
  });
  expect(await offramp(lab(), "status", "--check", "--socket", host.socket)).toMatchObject({
    status: 2,
    stdout: "the DPU's agent is not running\n",
  });
  expect(await doctor("--socket", dpu!.socket)).toMatchObject({
    status: 2,
    faults: [{ id: "agent", remedy: saying("offramp-dpu") }],
  });
});

test("shows on the host why its DPU's agent would not start", async () => {
  const { dpu } = lab().nodes[0];
  rmSync(loadConfig(dpu!.config).tls.cert);
  await expect(dpu!.start()).rejects.toThrow("status 78");
  expect(await doctor()).toMatchObject({
    status: 2,
    faults: [
      { id: "pairing", summary: saying(/would not start.*tls\.cert.*does not exist/), remedy: saying("enroll renew") },
    ],
  });
});

test("blames the settings, and not the agent that they stop", async () => {
  const file = join(lab().folder, "bad.toml");
  writeFileSync(file, "[network]\nprot = 1\n");
  expect(await doctor("--config", file, "--socket", join(lab().folder, "none.sock"))).toMatchObject({
    status: 2,
    faults: [{ id: "config", remedy: saying("network.port") }],
  });
});
