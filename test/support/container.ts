// A minimal Debian that boots a real systemd, with a network of its own. Needs root, mmdebstrap and systemd-nspawn.
import { execFile, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { vi } from "vitest";

const PACKAGES = "apt,systemd,systemd-sysv,dbus,passwd,libstdc++6,iproute2,procps,openssh-server,pdsh,sudo";
export const run = (program: string, ...args: string[]) => promisify(execFile)(program, args, { timeout: 600_000 });

/** This machine's release, from this machine's mirror. Made once, and kept in the user's cache. */
export async function pristineRoot() {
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
    // Another test file may be making it too.
    const make = '[ -e "$0" ] || { mmdebstrap --variant=essential --include="$1" "$2" "$3" "$4" && mv "$3" "$0"; }';
    await run("flock", `${root}.lock`, "sh", "-ec", make, root, PACKAGES, suite, partial, mirror);
  } finally {
    // It may have left /proc mounted.
    await run("rm", "-rf", "--one-file-system", partial);
  }
  return root;
}

/** Each container needs its own cgroup, as systemd takes over the whole cgroup that it starts in. */
function newCgroups(name: string) {
  const own = readFileSync("/proc/self/cgroup", "utf8");
  const hierarchies = existsSync("/sys/fs/cgroup/cgroup.procs") ? { "": "" } : { systemd: "name=systemd", unified: "" };
  return Object.entries(hierarchies).flatMap(([mount, controller]) => {
    const path = new RegExp(`^\\d+:${controller}:(.*)`, "m").exec(own)?.[1];
    return path ? mkdirSync(join("/sys/fs/cgroup", mount, path, name), { recursive: true })! : [];
  });
}

/** If `image` is given, the container hard-links its /usr and copies the rest. `flags` go to systemd-nspawn. */
export async function bootContainer({
  image = "",
  name = `offramp-${process.pid}`,
  flags = ["--private-network"],
} = {}) {
  const folder = mkdtempSync(join(tmpdir(), "offramp-systemd-"));
  const root = join(folder, "root");
  const share = 'mkdir "$1"; for each in "$0"/*; do cp -a$([ "$each" != "$0/usr" ] || echo l) "$each" "$1"; done';
  if (image) await run("sh", "-ec", share, image, root);
  else await run("cp", "--archive", "--reflink=auto", await pristineRoot(), root);
  writeFileSync(join(root, "etc/hostname"), `${name}\n`);

  const cgroups = newCgroups(basename(folder));
  const enter = `for cgroup in $CGROUPS; do echo $$ >$cgroup/cgroup.procs; done; exec "$@"`;
  const common = "--register=no --keep-unit --console=pipe --link-journal=no --resolv-conf=off --boot".split(" ");
  // If the test's process is killed, the container follows it.
  const command = ["setpriv", "--pdeathsig", "TERM", "systemd-nspawn", "--directory", root, ...common, ...flags];
  const env = { ...process.env, CGROUPS: cgroups.join(" ") };
  const nspawn = spawn("sh", ["-ec", enter, "sh", ...command, `--machine=${basename(folder)}`], { stdio: "pipe", env });
  const exited = once(nspawn, "exit");
  let said = "";
  for (const stream of [nspawn.stdout, nspawn.stderr]) stream.on("data", (text) => (said += text));

  let init = "";
  /** Runs a script as the container's root, and returns what it printed. */
  async function sh(script: string) {
    const enter = ["--target", init, "--mount", "--uts", "--ipc", "--net", "--pid"];
    const env = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"];
    const { stdout } = await run("nsenter", ...enter, ...env, "timeout", "300", "sh", "-ec", script).catch((error) => {
      throw new Error(error.message + error.stdout);
    });
    return stdout.trim();
  }

  async function stop() {
    nspawn.kill("SIGTERM");
    const deadline = setTimeout(() => (init ? process.kill(Number(init), "SIGKILL") : nspawn.kill("SIGKILL")), 20_000);
    await exited;
    clearTimeout(deadline);
    rmSync(folder, { recursive: true });
    // systemd-nspawn may have removed some itself.
    for (const cgroup of cgroups.filter(existsSync)) await run("find", cgroup, "-depth", "-type", "d", "-delete");
  }

  try {
    await vi.waitFor(
      async () => {
        init = (await run("pgrep", "--parent", String(nspawn.pid), "--exact", "systemd")).stdout.trim();
        await sh("systemctl is-active multi-user.target");
      },
      { timeout: 180_000, interval: 250 },
    );
  } catch (cause) {
    await stop();
    throw new Error(`the container did not boot:\n${said}`, { cause });
  }
  return { root, sh, stop };
}
