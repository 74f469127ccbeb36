// The x86_64 RPM under rpm's own tools. Its scratch root is an overlay of this machine's, so that the scripts have a shell.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { VERSION } from "../../../common/versions.js";
import { useFolder } from "../../support/cli.js";
import { sharedRelease } from "../../support/release.js";

const folder = useFolder();
const root = join(folder, "root");
const MOUNT = `
  mount -t tmpfs scratch "$0"; cd "$0"; mkdir upper work root
  mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
  mount --rbind /dev root/dev; mount -t proc proc root/proc
  echo mounted; read -r _`;
let holder: ReturnType<typeof spawn>;
let file: string;

async function outside(...command: string[]) {
  const enter = ["--target", `${holder.pid}`, "--mount", "--net"];
  const { stdout, stderr } = await promisify(execFile)("nsenter", [...enter, ...command], { maxBuffer: 2 ** 26 });
  // Debian's rpm advises against itself.
  return (stdout + stderr.replace(/^rpm: .*(Alien|know what you are doing).*\n/gm, "")).trim();
}
const rpm = (...args: string[]) => outside("rpm", "--root", root, ...args);
const inside = (script: string) => outside("chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", script);

beforeAll(async () => {
  holder = spawn("unshare", ["--mount", "--net", "sh", "-ec", MOUNT, folder], { stdio: ["pipe", "pipe", "inherit"] });
  await once(holder.stdout!, "data", { signal: AbortSignal.timeout(60_000) });
  file = (await sharedRelease()).rpm;
}, 600_000);
afterAll(async () => {
  holder.stdin!.end();
  await once(holder, "exit");
});

test("its digests are right, and it says what it needs", async () => {
  expect(await rpm("-K", file)).toBe(`${file}: digests OK`);
  expect(await rpm("-qip", file)).toMatch(/^Name +: offramp$.*^Architecture: x86_64$.*It includes Node\.js/ms);
  const requires = (await rpm("-qp", "--requires", file)).split("\n");
  expect(requires).toEqual(expect.arrayContaining(["glibc >= 2.34", "libstdc++ >= 11", "systemd"]));
  expect(requires.join()).not.toContain("nodejs");
  expect(await rpm("-qp", "--scripts", file)).toMatch(/^postinstall.*^preuninstall.*^postuninstall/ms);
  const files = (
    await rpm("-qp", "--queryformat", "[%{FILEMODES:perms} %{FILEUSERNAME}:%{FILEGROUPNAME}\n]", file)
  ).split("\n");
  expect([...new Set(files)].sort()).toEqual(
    ["-rw-r--r--", "-rwxr-xr-x", "drwxr-xr-x", "lrwxrwxrwx"].map((mode) => `${mode} root:root`),
  );
});

test("it has the files of the .deb, in RHEL's places", async () => {
  const ofDeb = (await outside("dpkg-deb", "--contents", (await sharedRelease()).deb))
    .replace(/^(d.*|.*needrestart.*)\n?/gm, "")
    .replace(/^(\S+) .*? \.(\/.*?)( -> .*)?$/gm, "$1 $2")
    .replaceAll(" /lib/systemd", " /usr/lib/systemd")
    .replace("zsh/vendor-completions", "zsh/site-functions");
  const ofRpm = (await rpm("-qlp", "--verbose", file))
    .replace(/^d.*\n?/gm, "")
    .replace(/^(\S+) .*? (\/.*?)( -> .*)?$/gm, "$1 $2");
  expect(ofRpm).toContain("-rwxr-xr-x /usr/lib/offramp/packaging/slurm/health-check.sh\n");
  expect(ofRpm.trim().split("\n").sort()).toEqual(ofDeb.trim().split("\n").sort());
});

test("it installs and verifies, and its command runs on its own addons", async () => {
  // Nothing is in a scratch root's database.
  await rpm("-i", "--nodeps", file);
  expect(await rpm("-V", "--nodeps", "offramp")).toBe("");
  expect(await inside("offramp --version; id -un offramp; systemctl is-enabled offramp-host || true")).toBe(
    `${VERSION}\nofframp\ndisabled`,
  );
  const load = `const { loadAddon } = await import("/usr/lib/offramp/dist/core/native/addons.js");
    console.log(["system", "kernels", "plane", "client"].map((name) => typeof loadAddon(name)).join())`;
  expect(await inside(`CXX=false /usr/lib/offramp/bin/node --input-type=module -e '${load}'`)).toBe(
    "object,object,object,object",
  );
});

const SETTINGS = "cat /etc/offramp/offramp.toml /etc/offramp/tls/agent.key; stat --format='%a %G' /etc/offramp/tls";

test("an upgrade keeps the settings, the certificates and what is enabled", async () => {
  await inside(`cd /etc/offramp; echo settings >offramp.toml; echo key >tls/agent.key; chgrp offramp tls; chmod 750 tls
    systemctl --quiet enable offramp-host`);
  // It runs the scripts of an upgrade, the old version's included, and needs no second build.
  await rpm("--reinstall", "--nodeps", file);
  expect(await inside(`${SETTINGS}; systemctl is-enabled offramp-host`)).toBe("settings\nkey\n750 offramp\nenabled");
});

test("erasing leaves only the settings and the certificates", async () => {
  await rpm("-e", "offramp");
  expect(await inside(SETTINGS)).toBe("settings\nkey\n750 offramp");
  expect(await outside("sh", "-c", `cd ${folder}/upper; find usr etc -name '*offramp*' -prune`)).toBe("etc/offramp");
});
