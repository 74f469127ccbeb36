import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderOf, summary, sysfsOf } from "../core/platform/pci/machines.js";

const listing = "2a:00.0 0200: 15b3:a2d6\r\n9c:00.0 0580: 15b3:021c\r\n";

function detect(args: string[], input?: string | Uint8Array) {
  const options = { input, encoding: "utf8", timeout: 60_000 } as const;
  return spawnSync(process.execPath, ["dist/cli/main.js", "detect", ...args], options);
}

test("prints the role, the cards and the evidence", () => {
  const { status, stdout } = detect(["--lspci", "-"], listing);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^Role: host/);
  expect(stdout).toMatch(/BlueField-3 +0000:9c +unusable/);
  expect(stdout).toContain("0000:2a:00.0 BlueField-2 network function [15b3:a2d6]");
});

test("none is an answer", () => {
  const { status, stdout } = detect(["--json", "--sysfs", sysfsOf(["0000:00:00.0 8086:1237"])]);
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toEqual({ role: "none", cards: [], evidence: ["No BlueField among 1 PCI function."] });
});

test.each([
  ["UTF-8 with a mark", Buffer.from(`\ufeff${listing}`)],
  ["UTF-16", Buffer.from(`\ufeff${listing}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${listing}`, "utf16le").swap16()],
  ["UTF-16 without a mark", Buffer.from(listing, "utf16le")],
])("reads a file in %s", (_, bytes) => {
  const { stdout } = detect(["--json", "--lspci", join(folderOf({ "my paste": bytes }), "my paste")]);
  expect(summary(JSON.parse(stdout))).toBe("host 2@0000:2a 3@0000:9c!");
});

test.each([
  [["--lspci", "-"], 2, "no line names a PCI device"],
  [["--lspci", "/dev/zero"], 2, "larger than 16 MiB"],
  [["--lspci", "missing.txt"], 2, "cannot read missing.txt"],
  [["--sysfs", "missing"], 1, "cannot read the PCI bus under missing"],
  [["--sysfs", "/sys", "--lspci", "-"], 1, "cannot be used with"],
])("%j fails in one line", (args, code, message) => {
  const { status, stdout, stderr } = detect(args, "");
  expect({ status, stdout }).toEqual({ status: code, stdout: "" });
  expect(stderr.trim().split("\n")).toEqual([expect.stringContaining(message)]);
});
