// The C library with frozen agents. The cases run at once, so that they share one long wait.
import { expect, onTestFinished, test } from "vitest";
import { compile } from "../../../unit/clients/c/build.js";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { startProgram } from "../../../support/ranks.js";

const lab = useLab({ nodes: 3 });
const folder = useFolder();

test("a wait sleeps through a slow call, and a silent agent or DPU fails it and fences its memory", async () => {
  const program = await compile(folder, "test/unit/clients/c/silence.c");
  const startOnEach = (env) =>
    lab().nodes.map(({ host }) =>
      startProgram([program], { OFFRAMP_SOCKET: host.socket, RANK: "0", WORLD_SIZE: "1", ...env }),
    );
  const ways = [startOnEach({ OFFRAMP_DIRECT: "0" }), startOnEach({})];
  await Promise.all(ways.flat().map(({ said }) => said("ready")));
  for (const { pid } of [lab().nodes[1].host, lab().nodes[2].dpu]) {
    process.kill(pid, "SIGSTOP");
    onTestFinished(() => void process.kill(pid, "SIGCONT"));
  }
  const [throughAgent, direct] = await Promise.all(ways.map((ranks) => Promise.all(ranks.map(({ ended }) => ended))));
  for (const [slow, host, dpu] of [throughAgent, direct]) {
    expect([slow, host, dpu]).toMatchObject([{ status: 0 }, { status: 0 }, { status: 0 }]);
    expect(slow.stdout).toContain("TIMED_OUT");
    expect(host.stdout).toMatch(/UNAVAILABLE, private: lost the agent at .*silent for 6 s/);
    expect(dpu.stdout).toMatch(/(PEER_LOST|UNAVAILABLE), private/);
  }
  // Only a rank that is not direct has a segment, which it keeps unless a silent DPU might reach it.
  expect(throughAgent[0].stdout).toContain("TIMED_OUT, shared");
  expect(direct[0].stdout).toContain("TIMED_OUT, private");
});
