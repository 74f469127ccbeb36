// The samples of docs/users/jobs.md, and the agents' memory under a flood of output.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../../../common/versions.js";
import { useLab } from "../../../support/cluster.js";
import { shell } from "../../../support/samples.js";

const lab = useLab();
const page = readFileSync(packagePath("docs/users/jobs.md"), "utf8");
const samples = [...page.matchAll(/^```sh\n(.*?)^```\n\n```text\n(.*?)^```/gms)].map(([, code, output]) => ({
  code,
  output,
}));

test("every sample shows its output", () => expect(samples).toHaveLength(page.split("```sh").length - 1));

test.each(samples)("$code", async ({ code, output }) => expect(await shell(lab(), code)).toBe(output));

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
