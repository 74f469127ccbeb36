// A minimal Debian that boots a real systemd, with a network of its own. Needs root, mmdebstrap and systemd-nspawn.
import { execFile, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { vi } from "vitest";

const PACKAGES = "systemd,systemd-sysv,dbus,passwd,libstdc++6,iproute2,procps";
const run = (program: string, ...args: string[]) => promisify(execFile)(program, args, { timeout: 600_000 });

/** This machine's release, from this machine's mirror. Made once, and kept in the user's cache. */
async function pristineRoot() {
  const suite = /^VERSION_CODENAME="?(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))![1];
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "offramp-tests");
  const root = join(cache, `${suite}-${createHash("sha256").update(PACKAGES).digest("hex").slice(0, 8)}`);
  if (existsSync(root)) return root;
  const query = [
    "indextargets",
    "--no-release-info",
    "--format",
    "$(REPO_URI)",
    `Release: ${suite}`,
    "Component: main",
  ];
  const [mirror] = (await run("apt-get", ...query)).stdout.split("\n");
  if (!mirror) throw new Error(`apt's sources name no mirror for ${suite}`);
  mkdirSync(cache, { recursive: true });
  const partial = `${root}.${process.pid}`;
  try {
    await run("mmdebstrap", "--variant=essential", `--include=${PACKAGES}`, suite, partial, mirror);
    renameSync(partial, root);
  } finally {
    // It may have left /proc mounted.
    await run("rm", "-rf", "--one-file-system", partial);
  }
  return root;
}

export async function bootContainer() {
  const pristine = await pristineRoot();
  const folder = mkdtempSync(join(tmpdir(), "offramp-systemd-"));
  const root = join(folder, "root");
  await run("cp", "--archive", "--reflink=auto", pristine, root);

  const flags = "--private-network --register=no --keep-unit --console=pipe --link-journal=no --resolv-conf=off --boot";
  // If the test's process is killed, the container follows it.
  const command = ["--pdeathsig", "TERM", "systemd-nspawn", "--directory", root, ...flags.split(" ")];
  const nspawn = spawn("setpriv", [...command, `--machine=offramp-${process.pid}`], { stdio: "pipe" });
  const exited = once(nspawn, "exit");
  let said = "";
  for (const stream of [nspawn.stdout, nspawn.stderr]) stream.on("data", (text) => (said += text));

  let init = "";
  /** Runs a script as the container's root, and returns what it printed. */
  async function sh(script: string) {
    const enter = ["--target", init, "--mount", "--uts", "--ipc", "--net", "--pid"];
    const env = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"];
    const { stdout } = await run("nsenter", ...enter, ...env, "timeout", "100", "sh", "-ec", script);
    return stdout.trim();
  }

  async function stop() {
    nspawn.kill("SIGTERM");
    const deadline = setTimeout(() => (init ? process.kill(Number(init), "SIGKILL") : nspawn.kill("SIGKILL")), 20_000);
    await exited;
    clearTimeout(deadline);
    rmSync(folder, { recursive: true });
  }

  try {
    await vi.waitFor(
      async () => {
        init = (await run("pgrep", "--parent", String(nspawn.pid), "--exact", "systemd")).stdout.trim();
        await sh("systemctl is-active multi-user.target");
      },
      { timeout: 60_000, interval: 250 },
    );
  } catch (cause) {
    await stop();
    throw new Error(`the container did not boot:\n${said}`, { cause });
  }
  return { root, sh, stop };
}
