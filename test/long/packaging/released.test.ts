// What users built with the last release, and what they stored with it, against today's agents. Needs git's history.
// After a release, change RELEASE, and make proto/released.binpb again with the command in the first test.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startLab } from "../../../cli/lab/lab.js";
import { packagePath } from "../../../common/versions.js";
import { bareHost, serveCa } from "../../unit/cli/enroll/support.js";
import { MiB, contentOf, digest } from "../../unit/agent-dpu/pool/support.js";
import { useFolder } from "../../support/cli.js";
import { clientOf, failureOf, hostSockets, useLab } from "../../support/cluster.js";
import { freePort } from "../../support/ports.js";
import { runRanks, startProgram } from "../../support/ranks.js";

const RELEASE = "0e73408";
const BUILD_MS = 900_000;
const PYTHON = "/usr/bin/python3";

const root = useFolder();
const released = (...parts: string[]) => join(root, ...parts);
const example = (name: string) => released("docs/examples", name);
const cache = { XDG_CACHE_HOME: released("cache") };

async function sh(script: string, env = {}) {
  const options = {
    cwd: root,
    env: { ...process.env, ...cache, ...env },
    timeout: BUILD_MS,
    encoding: "utf8",
  } as const;
  return (await promisify(execFile)("bash", ["-eo", "pipefail", "-c", script], options)).stdout;
}

beforeAll(async () => {
  // The release is built with today's dependencies. Run as `prepare`, its build installs none of its own.
  await sh(
    `git -C "$CHECKOUT" archive ${RELEASE} | tar -x
    ln -s "$CHECKOUT/node_modules" node_modules
    npm_lifecycle_event=prepare node scripts/build.js
    mkdir generated
    protoc -I proto --python_out=generated proto/offramp/v1/*.proto
    dist/cli/main.js c-library --prefix opt
    cc docs/examples/allreduce.c -Iopt/include -Lopt/lib -Wl,-rpath,"$PWD/opt/lib" -lofframp -o allreduce`,
    { CHECKOUT: packagePath() },
  );
}, BUILD_MS);

test("proto/released.binpb, which the linter checks the protos against, matches that release", async () => {
  await sh(`node_modules/.bin/buf build --path proto/offramp/v1 --exclude-source-info -o image.binpb`);
  expect(digest(readFileSync(packagePath("proto/released.binpb")))).toBe(digest(readFileSync(released("image.binpb"))));
});

describe.each(["dma", "tcp"] as const)("on a %s link, the released", (link) => {
  const lab = useLab({ link });

  test("gRPC example sums inline, streamed and mapped, with code generated from the released protos", async () => {
    const ranks = hostSockets(lab(), 2).map((OFFRAMP_SOCKET, rank) => {
      const env = { OFFRAMP_SOCKET, OFFRAMP_RENDEZVOUS: lab().rendezvous, PYTHONPATH: released("generated") };
      return startProgram([PYTHON, example("allreduce.py"), "--rank", `${rank}`, "--size", "2"], env).ended;
    });
    const stdout = Object.entries({ inline: 4096, streamed: 256 * MiB, mapped: 64 * MiB })
      .map(([way, bytes]) => `${way}: ${bytes} bytes summed on SIDE_DPU\n`)
      .join("");
    for (const ended of await Promise.all(ranks)) expect(ended).toEqual({ status: 0, stdout, stderr: "" });
  });

  test("C library runs its example", async () => {
    expect(await runRanks(lab(), 3, [released("allreduce")])).toEqual(Array(3).fill("6, summed on the DPU\n"));
  });

  test("Python package, on that library, passes its own tests against NumPy", async () => {
    const env = { PYTHONPATH: released("clients/python"), OFFRAMP_LIBRARY: released("opt/lib/libofframp.so.1") };
    for (const scenario of ["collectives", "types", "messages", "refusals", "ending"]) {
      await runRanks(lab(), 3, [PYTHON, released("test/system/python/arrays.py"), scenario], env);
    }
  });

  test("TypeScript client runs a collective, and a one-sided halo exchange as today's does", async () => {
    const run = (size: number, program: string) => runRanks(lab(), size, [process.execPath, program], cache);
    for (const printed of await run(3, example("sum.js"))) expect(printed).toMatch(/: 3\n$/);
    const [heat] = await run(2, example("halo.js"));
    expect(heat).toMatch(/^mean temperature/);
    expect((await run(2, packagePath("docs/examples/halo.js")))[0]).toBe(heat);
  });
});

test("a pool that the released agent wrote, with a user far over today's share, is whole and can be changed", async () => {
  const contents = { large: contentOf(1, 50 * MiB + 1), "é/small": contentOf(2, 5), empty: contentOf(3, 0) };
  const [path, files] = [released("pool"), released("files")];
  mkdirSync(files);
  const puts = Object.entries(contents).map(([name, bytes], at) => {
    writeFileSync(join(files, `${at}`), bytes);
    return `offramp segments put ${name} files/${at}`;
  });
  // A lab's pool goes with the lab.
  const keep = `cp -a "$(dirname "$OFFRAMP_SOCKET")/../dpu0/state/pool" pool`;
  await sh(`dist/cli/main.js lab --nodes 1 -- sh -ec "$SCRIPT"`, { SCRIPT: [...puts, keep].join("\n") });

  const lab = await startLab({ nodes: 1, config: { pool: { path } } });
  onTestFinished(() => lab.stop());
  await lab.paired();
  const { pool } = await clientOf({ socket: lab.nodes[0].host.socket });
  const [{ usedBytes, shareBytes }] = (await pool.list()).pools;
  expect(usedBytes).toBeGreaterThan(shareBytes);
  for (const [name, bytes] of Object.entries(contents)) expect(digest(await pool.get(name))).toBe(digest(bytes));
  expect((await failureOf(pool.put("new", new Uint8Array(1)))).message).toMatch(/share/);

  // The released command is a client too.
  const segments = (args: string) =>
    sh(`dist/cli/main.js segments ${args}`, { OFFRAMP_SOCKET: lab.nodes[0].host.socket });
  const next = contentOf(4, contents.large.length);
  writeFileSync(join(files, "next"), next);
  await segments("put large files/next");
  await segments("get large files/back");
  expect(digest(readFileSync(join(files, "back")))).toBe(digest(next));
  await segments("remove large é/small empty");
  expect((await pool.list()).pools).toMatchObject([{ usedBytes: 0 }]);
});

test("a CA that the release made serves enrolment, and its node keeps its certificate until it renews", async () => {
  await sh(`certs() { dist/cli/main.js certs "$@"; }; certs init; certs issue --hosts 'n[1-2]'; certs deny --node n2`);
  const ca = await serveCa(released("offramp-ca"), await freePort());
  onTestFinished(() => void ca.stop());
  const n1 = bareHost(released("n1"), "n1");
  await sh("cp -a offramp-ca/nodes/n1/host n1/tls");
  const issued = n1.certificate();
  const token = ca.token(["n1", "n2"]);
  expect(await n1.enroll(token)).toMatchObject({ status: 0 });
  expect(n1.certificate().serialNumber).toBe(issued.serialNumber);
  expect(await n1.renew()).toMatchObject({ status: 0 });
  expect(n1.certificate().publicKey.equals(issued.publicKey)).toBe(false);
  expect((await bareHost(released("n2"), "n2").enroll(token)).stderr).toContain("deny list names node n2");
});
