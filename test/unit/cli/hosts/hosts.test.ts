import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { expandHostList } from "../../../../cli/hosts/host-list.js";
import { parseHostfile } from "../../../../cli/hosts/hostfile.js";
import { readHosts } from "../../../../cli/hosts/index.js";
import { OfframpError } from "../../../../common/errors.js";
import { parseAddress } from "../../../../common/grpc/grpc.js";

const folder = mkdtempSync(join(tmpdir(), "offramp-hosts-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(content: string | Buffer) {
  writeFileSync(join(folder, "hosts"), content);
  return readHosts({ hostfile: join(folder, "hosts") });
}

describe("a host list", () => {
  test.each([
    // As `scontrol show hostnames` expands them.
    ["n[1-3,7],m5", "n1 n2 n3 n7 m5"],
    ["n[08-11]", "n08 n09 n10 n11"],
    ["n[8-11]", "n8 n9 n10 n11"],
    ["n[001-3]", "n001 n002 n003"],
    ["n[1-003]", "n1 n2 n3"],
    ["n[9,010]", "n9 n010"],
    ["r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02"],
    ["a[1-2]b[1-2]c[1-2]", "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2"],
    ["n[3,1,1]", "n3 n1 n1"],
    ["a,,b c\td\r\ne", "a b c d e"],
    ["10.0.0.[1-2]", "10.0.0.1 10.0.0.2"],
    // Beyond Slurm 22.05.
    ["n[1-2]-bf", "n1-bf n2-bf"],
    ["n[1, 3]:10002", "n1:10002 n3:10002"],
    ["::1,[fd00::2],[fe80::1%tmfifo_net0]:7", "::1 fd00::2 [fe80::1%tmfifo_net0]:7"],
  ])("%j", (list, names) => expect(expandHostList(list).join(" ")).toBe(names));

  test.each([
    ...["n[3-1]", "n[]", "n[a-c]", "n[1-5:2]"].map((list) => [list, "LOW-HIGH"]),
    ...["n[1,[2-3]]", "n[1-", "n1]"].map((list) => [list, "bracket"]),
    ...["n[1-65537]", "a[1-9999]b[1-9999]c[1-9999]", "a[1-65536],b"].map((list) => [list, "over 65536 hosts"]),
    ["n1:70000", "port"],
    ["n1;n2", 'holds ";"'],
    ["-n1", "hyphen"],
    [" , ", "names no host"],
  ])("%j is refused", (hosts, why) => expect(() => readHosts({ hosts })).toThrow(why));

  test("may hold 65536 hosts", () => expect(readHosts({ hosts: "n[1-65536]" })).toHaveLength(65536));
});

describe("a hostfile", () => {
  const mixed = "# rack 1\na:2 user=me binding=cpu\n\nme@b slots=4 max_slots=8 # big\nc\nfd00::1\n[fd00::2]:3\n";
  const hosts = [
    { name: "a", slots: 2 },
    { name: "b", slots: 4 },
    { name: "c" },
    { name: "fd00::1" },
    { name: "fd00::2", slots: 3 },
  ];

  test.each([
    ["clean", mixed],
    ["with a BOM and CRLF", `\ufeff${mixed.replaceAll("\n", "\r\n")}`],
    ["in UTF-16", Buffer.from(`\ufeff${mixed}`, "utf16le")],
    ["loosely typed", mixed.replace("slots=4 max_slots", "\tSlots = 4\u00a0max-slots").replaceAll("\n", " \n  ")],
  ])("%s", (_, content) => expect(read(content)).toEqual(hosts));

  test("adds up the slots of a repeated host", () => {
    expect(read("a:2\nb\nA\nb\n")).toEqual([
      { name: "a", slots: 3 },
      { name: "b", slots: 2 },
    ]);
  });

  test.each([
    ["a\nb 4", /hosts:2: "4" is unexpected; write one host a line/],
    ["a slot=4", /hosts:1: "slot=4" is unexpected/],
    ["a:many", /hosts:1: "a:many" needs a whole number/],
    ["a:2 slots=2", /second count/],
    ["a:10000:2", /a port can be given only in a host list/],
    ["# none\n", /names no host/],
  ])("%j is refused", (content, why) => expect(() => read(content)).toThrow(why));

  test("that never ends is refused", () => expect(() => readHosts({ hostfile: "/dev/zero" })).toThrow("over 8 MiB"));
});

test("any text gives usable addresses or a short, printable error", () => {
  const pieces = [..."[[]],,-::#=@%. \n\t\0\u001bé", "n", "a", "0", "1", "07", "65536", "::1", "[1-3]", " slots="];
  const texts = fc.array(fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: "binary" })));
  const parsers = [expandHostList, (text: string) => parseHostfile(text, "hosts").map(({ name }) => name)];
  let accepted = 0;
  const property = fc.property(texts, fc.constantFrom(...parsers), (parts, parse) => {
    let names;
    try {
      names = parse(parts.join(""));
    } catch (error) {
      expect(error).toBeInstanceOf(OfframpError);
      expect((error as Error).message).toMatch(/^\P{Cc}{20,1200}$/u);
      expect((error as Error).message).not.toMatch(/undefined|Invalid/);
      return;
    }
    for (const name of names) parseAddress(name, "host");
    accepted += names.length;
  });
  fc.assert(property, { seed: 4, numRuns: 10_000 });
  expect(accepted).toBeGreaterThan(500);
});
