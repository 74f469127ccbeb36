import { X509Certificate } from "node:crypto";
import { chmodSync, chownSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { beforeEach, describe, expect, test } from "vitest";
import { createAuthority, writeCredentials } from "../../../../../cli/certs/authority.js";
import { DenyList } from "../../../../../core/platform/tls/deny-list.js";
import { readTlsFiles, warningsAbout } from "../../../../../core/platform/tls/files.js";
import { Side } from "../../../../../common/api.js";
import { useFolder } from "../../../../support/cli.js";

const folder = useFolder();
const paths = { ca: join(folder, "ca.pem"), cert: join(folder, "agent.pem"), key: join(folder, "agent.key") };
const host = { kind: "agent", side: Side.HOST, node: "n1" } as const;
const [ours, theirs] = [await createAuthority("CA"), await createAuthority("CA")];
const good = await ours.issue(host);
const load = (deny?: string) => readTlsFiles({ ...paths, deny }, Side.HOST);

beforeEach(() => writeCredentials(good, paths));

test.each([
  ["another CA of the same name", { ca: theirs.cert }, /tls.cert .* was not issued by a CA in tls.ca/],
  ["another key", { key: ours.key }, /tls.key .* is not the key of tls.cert/],
  ["a user's", await ours.issue({ kind: "user", name: "ann" }), /not a host agent's.*user ann/],
  ["a DPU's", await ours.issue({ ...host, side: Side.DPU }), /not a host agent's.*the DPU of n1/],
  ["an expired one", await ours.issue(host, -1), /expired on .* clock says/],
  ["half a certificate", { cert: good.cert.slice(0, 200) }, /tls.cert .* no whole BEGIN CERTIFICATE/],
  ["a certificate for a key", { key: good.cert }, /tls.key .* no BEGIN PRIVATE KEY/],
])("refuses %s", (_, change, why) => {
  writeCredentials({ ...good, ...change }, paths);
  expect(load).toThrow(why);
});

test("refuses a key that others can read; its group may, if root owns it", () => {
  for (const mode of [0o644, 0o604, 0o660]) {
    chmodSync(paths.key, mode);
    expect(load).toThrow(`its mode is ${mode.toString(8)}`);
  }
  chmodSync(paths.key, 0o640);
  if (process.getuid!() === 0) {
    expect(load().identity).toEqual(host);
    chownSync(paths.key, 65534, 65534);
  }
  expect(load).toThrow("its mode is 640");
});

test("reads files that were pasted, and a ca.pem with two CAs", () => {
  const pasted = (pem: string) => `\ufeff${pem.replaceAll("\n", " \r\n  ")}`;
  writeCredentials({ ca: pasted(theirs.cert + ours.cert), cert: pasted(good.cert), key: pasted(good.key) }, paths);
  expect(load().serial).toBe(new X509Certificate(good.cert).serialNumber);
});

test("warns from 30 days before expiry, and no certificate outlives its CA", async () => {
  writeCredentials(await ours.issue(host, 31), paths);
  expect(warningsAbout(load())).toEqual([]);
  writeCredentials(await (await createAuthority("brief", 29)).issue(host, 1000), paths);
  expect(warningsAbout(load())).toEqual([expect.stringContaining("expires within 29 days")]);
  expect(new X509Certificate(readFileSync(paths.cert)).validTo).toBe(
    new X509Certificate(readFileSync(paths.ca)).validTo,
  );
});

describe("a deny list", () => {
  test("is found beside the CA, and must exist only if it is named", () => {
    const file = join(folder, "deny.txt");
    writeFileSync(file, "\ufeffnode n1\r\n");
    expect(warningsAbout(load())).toEqual([expect.stringContaining("own certificate")]);
    rmSync(file);
    expect(warningsAbout(load())).toEqual([]);
    expect(() => load(file)).toThrow("cannot read the deny list");
  });

  test.each(["serial 0AB1", "Serial=ab1", "serial: 00:0a:b1 # lost", "serial\t0xAB1", "NODE N1"])("%j", (line) => {
    const list = new DenyList(line);
    expect(list.denies({ serial: "0AB1", identity: host })).toBe(true);
    expect(list.denies({ serial: "0AB10", identity: { kind: "user", name: "n1" } })).toBe(false);
  });

  test.each(["0AB1", "serial xyz", "node n[1-2]", "node a b", "user a,b", 'user "a"', "user", "host n1"])(
    "refuses %j, which would deny nobody",
    (line) => expect(() => new DenyList(`\n${line}`, "deny.txt")).toThrow("deny.txt:2: "),
  );

  test("of any text has an entry or a printable error", () => {
    const lines = fc.tuple(fc.constantFrom("serial ", "user ", "node="), fc.string({ unit: "binary-ascii" }));
    const property = fc.property(lines, (parts) => {
      let size;
      try {
        ({ size } = new DenyList(parts.join(""), "f"));
      } catch (error) {
        return void expect((error as Error).message).toMatch(/^f:\d+: \P{Cc}+$/u);
      }
      expect(size).toBe(1);
    });
    fc.assert(property, { seed: 4, numRuns: 2000 });
  });
});
