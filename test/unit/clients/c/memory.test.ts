// The C library on ordinary memory; memory.c has the scenarios.
import { beforeAll, describe, test } from "vitest";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { runRanks } from "../../../support/ranks.js";
import { compile } from "./build.js";

const folder = useFolder();
let memory: string;
beforeAll(async () => void (memory = await compile(folder, "test/unit/clients/c/memory.c")));

describe("in a lab", () => {
  const lab = useLab({ nodes: 2, config: { limits: { memory_bytes: "16 MiB" } } });

  test.each([
    ["anywhere", "heap, static and stack buffers are read and written where they are"],
    [
      "gone_midway",
      "an inaccessible page that only the DPU notices fails the call, and names the rank and the address",
    ],
  ])("%s: %s", async (scenario) => {
    await runRanks(lab(), 2, [memory, scenario]);
  });

  describe.each([
    ["direct", {}],
    ["through the agent", { OFFRAMP_DIRECT: "0" }],
  ])("%s", (_, env) => {
    test.each([
      ["remapped", "a buffer that is unmapped and mapped again at the same address is the new one"],
      ["unaligned", "a buffer may start and end at any byte"],
      ["read_only", "an input may be read-only"],
      ["mapped_file", "a buffer may be a mapped file"],
      ["forks", "a child forked before, during or after a call has its own memory"],
      ["bad_pointers", "a bad pointer is refused on every rank, and the group goes on"],
      ["growing", "sizes that keep growing stay within the user's limit"],
    ])("%s: %s", async (scenario) => {
      await runRanks(lab(), 2, [memory, scenario], env);
    });
  });
});

describe("with a DPU that copies on several threads", () => {
  // Small chunks, so that the call is long and the threads are nearly always between a check and a copy.
  const lab = useLab({ nodes: 2, config: { tuning: { chunk_bytes: 1024, window: 32, workers: 3 } } });

  test("once a call has failed, a frozen DPU that resumes writes nothing", async () => {
    await runRanks(lab(), 2, [memory, "frozen"], { DPU_PID: `${lab().nodes[0].dpu!.pid}` });
  });
});
