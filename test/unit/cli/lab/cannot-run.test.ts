// The status and message for a program that does not start. The error is made up, as root may search any folder.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { reportCannotRun } from "../../../../cli/lab/run.js";
import { useFolder } from "../../../support/cli.js";

const folder = useFolder();

test.each([
  ["absent", 127, "command not found"],
  ["present", 126, "denied"],
  ["closed/absent", 126, "denied"],
])("after EACCES, %s gives %i", (program, status, reason) => {
  writeFileSync(join(folder, "present"), "");
  vi.stubEnv("PATH", `${join(folder, "closed")}:${folder}`);
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => void (vi.unstubAllEnvs(), printed.mockRestore()));
  expect(reportCannotRun(program, Object.assign(new Error("denied"), { code: "EACCES" }))).toBe(status);
  expect(printed).toHaveBeenCalledExactlyOnceWith(`offramp: cannot run ${program}: ${reason}`);
});
