// The profile's arithmetic, on records made by hand. test/system/cli/profile/profile.test.ts runs real programs.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatPage } from "../../../../cli/profile/page.js";
import type { RankRow } from "../../../../cli/profile/records.js";
import { Summary } from "../../../../cli/profile/summary.js";
import { formatProfile } from "../../../../cli/profile/text.js";
import { packagePath } from "../../../../common/versions.js";
import { offramp, useFolder } from "../../../support/cli.js";

const folder = useFolder();
const MS = 1e6;

/** A row with one call for each sample, whose times are in ms. */
const row = (samples: number[][], rest: Partial<RankRow> = {}): RankRow => ({
  ...{ call: "Iallreduce", kind: "candidate", reason: "", blocking: false, label: 0, sizeClass: 21 },
  ...{ calls: samples.length, bytes: 0, compute: 0, hidden: 0 },
  inside: samples.reduce((sum, [inside]) => sum + inside * MS, 0),
  samples: samples.map(([inside, exposed = 0, withFloats = exposed]) => [inside * MS, exposed * MS, withFloats * MS]),
  ...rest,
});

/** Ranks 2n and 2n + 1 share a communicator. The run lasts 1 s. */
function profileOf(ranks: RankRow[][], name = "pair") {
  const summary = new Summary();
  for (const [rank, rows] of ranks.entries()) {
    const labels = [{ name, origin: "Comm_split", size: 2, members: String(rank >> 1) }];
    summary.add({
      rank,
      wall: 1000 * MS,
      compute: 0,
      ranksPerDpu: 1,
      untracked: 0,
      isTraceCut: false,
      labels,
      rows,
      events: [],
    });
  }
  return summary.finish([name], { latencySeconds: 0, bytesPerSecond: 1e9 });
}

test.each([
  ["the time inside MPI, less what is left to wait for", [[row([[10, 3]])], [row([[10, 3]])]], 7],
  ["nothing for a loss", [[row([[10, 30]])], [row([[10, 30]])]], 0],
  ["nothing for waiting, though the ranks take turns to be late", [[row([[100], [2]])], [row([[2], [100]])]], 4],
  ["nothing for waiting on a rank whose size differs", [[row([[100]], { sizeClass: 25 })], [row([[2]])]], 2],
  ["each child of a split for itself", [[row([[10]])], [row([[10]])], [row([[30]])], [row([[50]])]], 20],
  [
    "as much for each call as for the samples",
    [0, 1].map(() => [row([[5, 1]], { calls: 100, inside: 600 * MS })]),
    400,
  ],
])("the gain is %s", (_, ranks, milliseconds) => {
  const { gain, rows } = profileOf(ranks);
  expect(gain.share * 1000).toBeCloseTo(milliseconds);
  expect(rows[0].offloaded).toBe(milliseconds > 0);
});

test("floating-point reductions count only towards their own figure, and share the DPU there", () => {
  const rows = [
    row([[10, 0, 4]], { call: "Ialltoall" }),
    row([[20, 50, 5]], { kind: "float-candidate", reason: "floats" }),
  ];
  const profile = profileOf([rows, rows]);
  expect(formatProfile(profile)).toMatch(/from the shim +10.0 ms +1.0%\n.*FLOATS=1 +21.0 ms +2.1%/);
  expect(profile.rows[0]).toMatchObject({ offloaded: false, reason: "floats" });
  const losing = [row([[20, 50, 25]], { kind: "float-candidate" })];
  expect(formatProfile(profileOf([losing, losing]))).toMatch(/from the shim +0 s .*\n.*FLOATS=1 +-5.00 ms +-0.5%/);
});

test("a page has none of a name's markup, and a profile with no calls can be shown", () => {
  const page = formatPage(profileOf([[row([[1]])]], '"><script>\u001b'));
  expect(page).toContain("&#34;&#62;&#60;script&#62;\\u001b");
  expect(page).not.toContain("<script");
  expect(formatPage(profileOf([[]])) + formatProfile(profileOf([[]]))).not.toMatch(/NaN|undefined/);
});

test("no stretch of compute is given out twice", () => {
  const program = join(folder, "free-compute");
  execFileSync("c++", ["-std=c++17", "-O1", packagePath("test/unit/cli/profile/free-compute.cc"), "-o", program]);
  expect(execFileSync(program, { encoding: "utf8" })).toBe("310000 right\n");
});

test.each([
  [["--json", join(folder, "none", "a.json")], /cannot write .*ENOENT/],
  [["--html", folder], /give the name of a file/],
  [["--html", "a", "--json", "./a"], /named twice/],
  [["--dpu-rate", "0"], /Give a number from 0.001/],
])("%j is refused before the run", (flags, message) => {
  const { status, stdout, stderr } = offramp(["profile", ...flags, "echo", "ran"], { cwd: folder });
  expect([status! > 0, stdout, stderr]).toEqual([true, "", expect.stringMatching(message)]);
});
