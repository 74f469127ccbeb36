// A QEMU machine with a Soft-RoCE device and no network. It boots systemd on a throwaway overlay of this machine's root,
// and runs guest.js, which takes requests on a serial port. It is emulated, because nested KVM may open and then hang.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { packagePath } from "../../../../../common/versions.js";
import { writeBundle } from "../../../../../scripts/bundler.js";

const KERNEL = packagePath(".tools/vm");
const STEPS = "node_modules/.cache/offramp/rdma-steps.cjs";
const CONSOLE_LINES_SHOWN = 15;
const ANSWER_MS = 180_000;

// The units' sandbox hides /tmp and /home, where the checkout and Node may be.
const INIT = `#!/busybox sh
set -e
/busybox mkdir -p /bin /machine /scratch /new
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 machine /machine
mount -t tmpfs -o mode=755 scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/machine,upperdir=/scratch/upper,workdir=/scratch/work root /new
mkdir -p /new/guest/offramp
touch /new/guest/node
mount -o bind "/machine${realpathSync(packagePath())}" /new/guest/offramp
mount -o bind "/machine${process.execPath}" /new/guest/node
rm -rf /new/.dockerenv /new/lib/systemd/system-generators
for folder in run tmp; do mount -t tmpfs $folder /new/$folder; done
mount -t devtmpfs dev /new/dev
mkdir /new/dev/shm && mount -t tmpfs shm /new/dev/shm
cp -a /files/* /new/guest/
cp /guest.service /new/etc/systemd/system/
exec switch_root /new /lib/systemd/systemd --unit=guest.service
`;

// With CAP_IPC_LOCK, the memlock limit would not apply.
const UNIT = `[Unit]
DefaultDependencies=no
FailureAction=poweroff-immediate
SuccessAction=poweroff-immediate
[Service]
ExecStartPre=sh -ec 'ip link add d0 up type dummy; for n in 0.2 0.1 1.2 1.1 2.2 2.1; do ip address add 10.9.$$n/24 dev d0; done'
# So that each DPU dials the other from its own address, as it would from a machine of its own.
ExecStartPre=ip route replace table local local 10.9.0.2 dev d0 src 10.9.1.2
ExecStartPre=ip route replace table local local 10.9.1.2 dev d0 src 10.9.0.2
ExecStartPre=sh -ec 'ip address add fd09::1/64 dev d0 nodad; rdma link add rxe0 type rxe netdev d0'
ExecStart=sh -ec 'exec <>/dev/ttyS1 >&0; stty raw -echo; exec /guest/node /guest/offramp/test/system/core/native/rdma/guest.js /guest/offramp/${STEPS}'
StandardOutput=file:/dev/ttyS0
TimeoutStartSec=infinity
LimitMEMLOCK=infinity
CapabilityBoundingSet=~CAP_IPC_LOCK
`;

/** Fills a folder, which becomes the guest's /guest. */
type Provider = (folder: string) => Promise<void>;

async function writeInitramfs(folder: string, provide: Provider): Promise<string> {
  const root = join(folder, "initramfs");
  mkdirSync(join(root, "files"), { recursive: true });
  await provide(join(root, "files"));
  cpSync(join(KERNEL, "modules"), join(root, "modules"), { recursive: true });
  cpSync("/bin/busybox", join(root, "busybox"), { dereference: true });
  writeFileSync(join(root, "init"), INIT, { mode: 0o755 });
  writeFileSync(join(root, "guest.service"), UNIT);
  execFileSync("sh", ["-ec", "find . | cpio --quiet --create --format=newc >../initramfs.cpio"], { cwd: root });
  return `${root}.cpio`;
}

export async function bootVm(provide: Provider) {
  await writeBundle(packagePath("test/system/core/native/rdma/steps.js"), packagePath(STEPS));
  const folder = mkdtempSync(join(tmpdir(), "offramp-vm-"));
  const log = join(folder, "console");
  const options = [
    ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2048"],
    ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"],
    ["-kernel", join(KERNEL, "vmlinux"), "-initrd", await writeInitramfs(folder, provide)],
    [
      "-append",
      "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 norandmaps systemd.log_target=console",
    ],
    ["-virtfs", "local,path=/,mount_tag=machine,security_model=none,readonly=on,multidevs=remap"],
    ["-serial", `file:${log}`, "-serial", "stdio"],
  ].flat();
  writeFileSync(log, "");
  // If the test's process is killed, the machine follows it.
  const qemu = spawn("setpriv", ["--pdeathsig", "KILL", "qemu-system-x86_64", ...options]);
  const exited = once(qemu, "close");
  let complaints = "";
  qemu.stderr.on("data", (text) => (complaints += text));
  const said = () => complaints + readFileSync(log, "utf8").split("\n").slice(-CONSOLE_LINES_SHOWN).join("\n");
  const lines = createInterface(qemu.stdout)[Symbol.asyncIterator]();

  async function answer(): Promise<void> {
    // A machine that has locked up would keep each later test waiting too.
    const deadline = setTimeout(() => qemu.kill("SIGKILL"), ANSWER_MS);
    const { value, done } = await lines.next().finally(() => clearTimeout(deadline));
    const error = done
      ? `the machine has stopped, or gave no answer in ${ANSWER_MS / 1000} s`
      : JSON.parse(value).error;
    if (error) throw new Error(`${error}\nIts console ends:\n${said()}`);
  }

  return {
    booted: answer(),
    /** Calls a function that a module beside this one exports, in the guest. */
    run(module: string, name: string): Promise<void> {
      qemu.stdin.write(`${JSON.stringify({ module, name })}\n`);
      return answer();
    },
    async stop() {
      qemu.kill("SIGKILL");
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}
