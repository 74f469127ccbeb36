// Installs Offramp as a user does: into an empty folder, under npm's defaults. Needs git, and an npm registry.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, test } from "vitest";
import { packagePath } from "../../../common/versions.js";
import { THOROUGH } from "../../support/thorough.js";
import { sharedRelease } from "../../support/release.js";

const TIMEOUT_MS = 600_000;
const scratch = mkdtempSync(join(tmpdir(), "offramp-install-"));
afterAll(() => rmSync(scratch, { recursive: true }));

// `npm run` puts the checkout's programs on PATH, which would hide one that the package lacks.
const PATH = process.env.PATH!.replace(/[^:]*node_modules\/\.bin:/g, "");
const env = { ...process.env, PATH, npm_lifecycle_event: undefined, INIT_CWD: undefined };
const run = async (cwd: string, [program, ...args]: string[], more = {}) =>
  (await promisify(execFile)(program, args, { cwd, env: { ...env, ...more }, timeout: TIMEOUT_MS })).stdout.trim();

const TYPED = `
  import { connect, OfframpError } from "offramp";
  const client = await connect();
  const group = await client.joinGroup({ name: "typed", rank: 0, size: 1 });
  const data: Float32Array = await client.allocate(Float32Array, 4);
  const side: "dpu" | "host" = (await group.allreduce(data, { op: "sum" })).executedOn;
  // @ts-expect-error: if the types were missing, this would pass.
  const wrong = () => group.allreduce(data, { op: "summ" });
  console.log(side, OfframpError.name);
  await client.close();`;

const tarball = async () => (await sharedRelease()).tarball;

/** A repository of the files as they are now, committed or not. */
async function gitUrl() {
  const repository = join(scratch, "repository");
  const files = await run(packagePath(), ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of files.split("\0")) {
    if (file && existsSync(packagePath(file))) cpSync(packagePath(file), join(repository, file), { recursive: true });
  }
  const git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgSign=false"];
  for (const step of ["init", "add --all", "commit --message=test"])
    await run(repository, [...git, ...step.split(" ")]);
  return `git+file://${repository}`;
}

// From a git URL, npm installs the development tools and builds everything again.
const SOURCES = { "the tarball": tarball, ...(THOROUGH && { "a git URL": gitUrl }) };

test.concurrent.for(Object.entries(SOURCES))(
  "from %s, the lab runs a benchmark and the import has types",
  { timeout: TIMEOUT_MS },
  async ([name, source], { expect }) => {
    const project = join(scratch, `project from ${name}`);
    mkdirSync(project);
    // See vitest.config.js.
    await run(project, ["npm", "install", "--no-audit", await source()], {
      NODE_EXTRA_CA_CERTS: process.env.NPM_EXTRA_CA_CERTS,
    });

    // With no compiler to fall back on, the addons must have come in the package.
    const user = { PATH: `${project}/node_modules/.bin:${PATH}`, CXX: "false", XDG_CACHE_HOME: join(project, "cache") };
    writeFileSync(join(project, "typed.mts"), TYPED);
    await run(project, [packagePath("node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "typed.mts"]);
    const script = "offramp bench allreduce --sizes 1K,1M --iterations 3 --warm-up 0; node typed.mjs";
    const printed = await run(project, ["offramp", "lab", "--", "sh", "-ec", script], user);
    expect(printed).toMatch(/^\s*1 KiB\s+\d/m);
    expect(printed).toMatch(/^\s*1 MiB\s+\d/m);
    expect(printed).toMatch(/\ndpu OfframpError$/);
    expect(readdirSync(join(project, "node_modules/offramp/packaging/systemd"))).toContain("offramp-host.service");
  },
);
