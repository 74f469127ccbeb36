// The samples of docs/users/jobs.md, and the agents' memory under a flood of output.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { useLab } from "../../../support/cluster.js";
import { samples, shell } from "../../../support/samples.js";

const lab = useLab();
// mpich.test.ts runs the samples that need MPICH.
const shown = samples("sh", "users/jobs.md").filter(({ code }) => !code.includes("./partners"));

test.each(shown)("$code", async ({ code, output }) => expect(await shell(lab(), code)).toBe(output));

test("OFFRAMP_PARTNERS lists the ranks on the other side of the card", async () => {
  const script = "offramp run -l -n 4 printenv OFFRAMP_PARTNERS : --on dpu printenv OFFRAMP_PARTNERS | sort";
  expect(await shell(lab(), script)).toBe("0: 4\n1: 4\n2: 5\n3: 5\n4: 0,1\n5: 2,3\n");
});

test("Spawn through grpcurl gives a code for each process, and one for the failure", async () => {
  const commands = [
    { program: "sleep", arguments: ["60"], processes: 1 },
    { program: "absent", processes: 1, info: { side: "dpu" } },
  ];
  const REQUEST = JSON.stringify({ request_id: "first", detached: true, commands });
  const script = 'grpcurl -plaintext -d "$REQUEST" "unix://$OFFRAMP_SOCKET" offramp.v1.Jobs/Spawn';
  const reply = await shell(lab(), script, { REQUEST });
  expect(reply.match(/(?<=ERROR_CODE_)\w*/g)).toEqual(["ABORTED", "NOT_FOUND", "NOT_FOUND"]);
});

test("output does not pile up in an agent, even without newlines or with a late reader", async () => {
  const pids = [lab().nodes[1].dpu!, lab().nodes[1].host, lab().nodes[0].host].map(({ pid }) => pid);
  const peaks = () =>
    pids.map((pid) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024);
  for (const pid of pids) writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const before = peaks();
  const script = "offramp run --host dpu1 head -c 320M /dev/zero : -n 1 true | (sleep 1; wc -c)";
  expect(await shell(lab(), script)).toBe(`${320 * 2 ** 20}\n`);
  // Buffers that wait for the garbage collector count too.
  for (const [index, peak] of peaks().entries()) expect(peak - before[index]).toBeLessThan(128);
});

test("a job in the background of a terminal leaves the keyboard to the shell", async () => {
  const inner = "set -m; offramp run -n 1 sleep 1 & wait $!; echo status $?; read line; echo got $line";
  const screen = await shell(lab(), `echo typed | script -qec 'bash -c "$INNER"' /dev/null`, { INNER: inner });
  expect(screen).toMatch(/status 0.*got typed/s);
});
