import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { storedId } from "../../../../core/platform/stored-id.js";

let folder: string;
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "offramp-id-"));
  return () => rmSync(folder, { recursive: true });
});
const store = (text: string) => writeFileSync(join(folder, "identity.json"), text);

test("an id is made once for each folder", () => {
  const [first, other, again] = ["a/state", "b", "a/state"].map((name) => storedId(join(folder, name)));
  expect(again).toBe(first);
  expect(other).not.toBe(first);
});

test("a file saved with a BOM and CRLF reads like a clean one", () => {
  store('\ufeff{"format": 1,\r\n"id": "card-7"}\r\n');
  expect(storedId(folder)).toBe("card-7");
});

test.each(["", '{"format":1,"id":""}', '{"format":2,"id":"x"}'])(
  "a damaged or newer file is not replaced: %j",
  (text) => {
    store(text);
    expect(() => storedId(folder)).toThrow(/identity.json is damaged, or newer.*delete it/);
  },
);

test("a folder that cannot be made names the setting", () => {
  store("");
  expect(() => storedId(join(folder, "identity.json", "state"))).toThrow("set state_dir");
});
