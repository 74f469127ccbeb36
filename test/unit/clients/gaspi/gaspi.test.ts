import { beforeAll, expect, test } from "vitest";
import { buildGaspi } from "../../../../clients/gaspi/library.js";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { runRanks, startProgram, startRanks } from "../../../support/ranks.js";
import { compile } from "../c/build.js";

const lab = useLab({ nodes: 2 });
const folder = useFolder();
let program: string;
beforeAll(async () => {
  const { cflags, libs } = await buildGaspi();
  program = await compile(folder, "test/unit/clients/gaspi/procedures.c", [...cflags, ...libs]);
});

const endsOf = (scenario: string) => Promise.all(startRanks(lab(), 3, [program, scenario]).map(({ ended }) => ended));

test.each([
  ["transfers", "every kind of write and read arrives, and a full queue takes no more"],
  ["segments", "only registered ranks reach one, and a creation fails on all ranks or none"],
  ["binding", "the program's own buffers serve as segments, and are private again afterwards"],
  ["collectives", "every type and operation reduces, in any group"],
  ["timeouts", "a repeated call goes on, and takes effect once"],
  ["abandoned", "a call that timed out has taken its input, and is not mistaken for a later one"],
  ["standard", "the standard's own argument types work too"],
  ["threads", "threads share queues, and run collectives of different kinds at once"],
  ["restart", "terminating ends another thread's wait, and a new start has the new limits"],
])("%s: %s", async (scenario) => {
  expect(await runRanks(lab(), 3, [program, scenario])).toEqual(Array(3).fill(`${scenario}\n`));
});

test("bad arguments and unsupported calls fail by name, and the ranks go on", async () => {
  const stderr = expect.stringMatching(/MISMATCH[^]*gaspi_proc_kill is not supported[^]*set MALLOC_MMAP_THRESHOLD_=0/);
  expect(await endsOf("mistakes")).toEqual(Array(3).fill({ status: 0, stdout: "mistakes\n", stderr }));
  await runRanks(lab(), 3, [program, "mistakes"], { MALLOC_MMAP_THRESHOLD_: "0" });
});

test("a rank that exits with 0 is not lost", async () => {
  const ends = await endsOf("exiting");
  expect(ends).toMatchObject(Array(3).fill({ status: 0 }));
  expect(ends[0].stderr).toContain("rank 1 has terminated");
});

test("with a rank killed, every call that would wait fails, and the state vector names it", async () => {
  const survivor = { status: 0, stderr: expect.stringMatching(/PEER_LOST: .*rank 1/) };
  expect(await endsOf("killed")).toMatchObject([survivor, { status: "SIGKILL" }, survivor]);
});

test("a start with no agent says so", async () => {
  const { stderr } = await startProgram([program], { OFFRAMP_SOCKET: `${folder}/none` }).ended;
  expect(stderr).toMatch(/^offramp: GASPI: UNAVAILABLE: cannot reach the agent/);
});
