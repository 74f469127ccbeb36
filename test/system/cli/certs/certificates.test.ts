// What `offramp certs` issues, against OpenSSL's own verifier and against a DPU whose clock is wrong.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { offramp, useFolder } from "../../../support/cli.js";
import { joinAll } from "../../../support/cluster.js";

const folder = useFolder();
const tlsOf = (ca: string, side: string) => {
  const bundle = join(folder, ca, "nodes/node0", side);
  return { ca: `${bundle}/ca.pem`, cert: `${bundle}/agent.pem`, key: `${bundle}/agent.key` };
};

beforeAll(() => {
  for (const dir of ["ours", "theirs"]) {
    for (const args of [["init"], ["issue", "--hosts", "node0"]]) {
      expect(offramp(["certs", ...args, "--dir", dir], { cwd: folder }).status).toBe(0);
    }
  }
});

test("OpenSSL accepts an agent's certificate for both ends, strictly, in 1970", () => {
  const { ca, cert } = tlsOf("ours", "dpu");
  for (const purpose of ["sslclient", "sslserver"]) {
    const args = ["verify", "-x509_strict", "-attime", "1", "-purpose", purpose, "-CAfile", ca, cert];
    expect(execFileSync("openssl", args, { encoding: "utf8" })).toContain(": OK");
  }
});

test("a DPU whose clock says 2001 pairs and computes, and still verifies its host", async () => {
  const lab = await startLab({ nodes: 1, config: (name) => ({ tls: tlsOf("ours", name.slice(0, -1)) }) });
  onTestFinished(() => lab.stop());
  const dpu = lab.nodes[0].dpu!;
  await dpu.stop();
  // Preload the library directly, as the faketime program would intercept the signals for the agent.
  const preload = execFileSync("faketime", ["-m", "2001-01-01", "printenv", "LD_PRELOAD"], { encoding: "utf8" }).trim();
  const env = {
    ...process.env,
    LD_PRELOAD: preload,
    FAKETIME: "@2001-01-01 12:00:00",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
  };

  function startDpu(tls: object) {
    const flags = Object.entries(tls).flatMap(([key, path]) => ["--set", `tls.${key}=${path}`]);
    const child = spawn(process.execPath, [CLI, "agent", "--config", dpu.config, ...flags], { env });
    const exited = once(child, "exit");
    const stop = async () => void (child.kill("SIGKILL"), await exited);
    onTestFinished(stop);
    let log = "";
    child.stderr.on("data", (text) => (log += text));
    return { log: () => log, stop };
  }

  const stranger = startDpu(tlsOf("theirs", "dpu"));
  await expect.poll(stranger.log, { timeout: 60_000 }).toMatch(/"2001-01-01T.*certificate.*not paired/);
  await stranger.stop();

  const own = startDpu(tlsOf("ours", "dpu"));
  await lab.paired();
  await expect.poll(own.log, { timeout: 60_000 }).toMatch(/"2001-01-01T.*"paired"/);
  const ranks = await joinAll(lab, 2, { placement: "dpu" });
  const arrays = ranks.map(({ rank }) => Int32Array.of(rank + 1));
  await Promise.all(ranks.map(({ group, rank }) => group.allreduce(arrays[rank])));
  expect(arrays.map(([sum]) => sum)).toEqual([3, 3]);
});
