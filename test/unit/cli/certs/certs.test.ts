import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readTlsFiles } from "../../../../core/platform/tls/files.js";
import { Side } from "../../../../common/api.js";
import { offramp, useFolder } from "../../../support/cli.js";

const cwd = useFolder();
const certs = (...args: string[]) => offramp(["certs", ...args], { cwd });
const inCa = (path: string) => join(cwd, "offramp-ca", path);
const bundle = (folder: string) => ({
  ca: inCa(`${folder}/ca.pem`),
  cert: inCa(`${folder}/agent.pem`),
  key: inCa(`${folder}/agent.key`),
});
const refused = (why: string) => ({ status: 2, stderr: expect.stringContaining(why) });

// These run in order, on one CA.

test("init makes a CA, and never a second over it", () => {
  expect(certs("issue", "--hosts", "n1")).toMatchObject(refused("offramp certs init"));
  expect(certs("init").status).toBe(0);
  const key = readFileSync(inCa("ca.key"), "utf8");
  expect(certs("init")).toMatchObject(refused("never overwritten"));
  expect([readFileSync(inCa("ca.key"), "utf8"), statSync(inCa("ca.key")).mode & 0o777]).toEqual([key, 0o600]);
});

test("issue makes backdated bundles that agents accept, and replaces one only by force", () => {
  expect(certs("issue", "--hosts", "N[1-2]:10002").stdout).toContain("Issued 4 bundles");
  for (const [name, side] of [
    ["host", Side.HOST],
    ["dpu", Side.DPU],
  ] as const) {
    expect(readTlsFiles(bundle(`nodes/n2/${name}`), side).identity).toEqual({ kind: "agent", side, node: "n2" });
  }
  const certificate = () => new X509Certificate(readFileSync(bundle("nodes/n1/dpu").cert));
  const { serialNumber, validFrom } = certificate();
  expect(Date.parse(validFrom)).toBe(0);
  expect(certs("issue", "--hosts", "n[1-3]").stdout).toMatch(/Kept 4 bundles.*\nIssued 2 bundles/);
  expect(certificate().serialNumber).toBe(serialNumber);
  expect(certs("issue", "--hosts", "n1", "--force", "--days", "7").stdout).toContain("Replaced 2 bundles");
  expect(certificate().serialNumber).not.toBe(serialNumber);
  expect(existsSync(inCa(`replaced/${serialNumber}.pem`))).toBe(true);
});

test("a name stays inside the CA's folder", () => {
  expect(certs("user", "../ann")).toMatchObject(refused("cannot be a user's name"));
  expect(certs("issue", "--hosts", "n9,..")).toMatchObject(refused("cannot be a node's name"));
  expect(existsSync(inCa("nodes/n9"))).toBe(false);
});

test("deny takes files and names, and show reports each certificate's state", () => {
  expect(certs("user", "o'neil").status).toBe(0);
  expect(certs("deny", bundle("nodes/n2/dpu").cert, "--node", "n[3-4]").stdout).toContain("denies 3 more");
  expect(certs("issue", "--hosts", "n4")).toMatchObject(refused("denies node n4"));
  const rows: Record<string, string>[] = JSON.parse(certs("show", "--json").stdout);
  expect(
    rows.filter(({ file }) => !file.includes("replaced")).map(({ holder, state }) => `${holder}: ${state}`),
  ).toEqual([
    "CA: CN=Offramp cluster: valid",
    "the DPU of n1: expiring",
    "the host of n1: expiring",
    "the DPU of n2: denied",
    "the host of n2: valid",
    "the DPU of n3: denied",
    "the host of n3: denied",
    "user o'neil: valid",
  ]);
});
