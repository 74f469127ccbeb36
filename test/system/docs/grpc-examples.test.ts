// The Go and C++ examples, on code that Debian's stock tools generate from proto/.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../../common/versions.js";
import { useLab } from "../../support/cluster.js";
import { withRepeats } from "../../support/thorough.js";
import { samples, shell } from "../../support/samples.js";

const lab = useLab({ nodes: 2 });

test.each(withRepeats(["sum-go"], ["sum-cpp"]))("%s prints what the docs show", async (program) => {
  const { code, output } = samples("sh").find(({ code }) => code.includes(program))!;
  const go = { GOCACHE: join(homedir(), ".cache", "go-build"), CGO_ENABLED: "0" };
  expect(await shell(lab(), code, go)).toBe(output);
});

test("the Go example has fewer than 30 lines, as gofmt lays it out", async () => {
  const path = packagePath("docs/examples/go/allreduce.go");
  expect(await shell(lab(), 'gofmt "$FILE"', { FILE: path })).toBe(readFileSync(path, "utf8"));
  expect(readFileSync(path, "utf8").trimEnd().split("\n").length).toBeLessThan(30);
});
