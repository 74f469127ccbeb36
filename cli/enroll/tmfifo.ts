// Finds a host's DPUs at the far ends of its tmfifo links, and calls them.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { basename, join } from "node:path";
import { replaceFile } from "../../core/platform/replace-file.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { Address } from "../../common/grpc/grpc.js";
import { packagePath } from "../../common/versions.js";
import { DpuChannel, FIRST_UNPRIVILEGED_PORT } from "./dpu-channel.js";
import { run } from "./programs.js";
import { isTmfifoName } from "../../core/platform/network/interfaces.js";

const FIRST_LINK = "tmfifo_net0";
const CONNECT_SECONDS = 10;
/** As glibc's bindresvport, which leaves lower ports to services. */
const LOWEST_PORT = 600;
const PORT_TRIES = 20;

interface Link {
  readonly ifname: string;
  readonly addr_info: { family: string; local: string }[];
}

const readLinks = async (): Promise<Link[]> =>
  (JSON.parse(await run("ip", "-json", "address", "show")) as Link[]).filter(({ ifname }) => isTmfifoName(ifname));

const ipv4Of = ({ addr_info }: Link): string | undefined => addr_info.find(({ family }) => family === "inet")?.local;

/** A file that is there already is the admin's. */
function installSnippet(name: string, folder: string): void {
  const [from, to] = [packagePath("packaging/network", name), join(folder, basename(name))];
  mkdirSync(folder, { recursive: true });
  if (!existsSync(to)) replaceFile(to, readFileSync(from, "utf8"));
}

/** Restarting rshim removes the link, so a udev rule gives the address back. It comes first, in case of a crash. */
async function addressFirstLink(): Promise<void> {
  installSnippet("90-offramp-tmfifo.rules", "/etc/udev/rules.d");
  if (existsSync("/etc/NetworkManager")) {
    installSnippet("90-offramp-tmfifo.conf", "/etc/NetworkManager/conf.d");
    if (existsSync("/run/NetworkManager")) await run("systemctl", "try-reload-or-restart", "NetworkManager");
  }
  await run("ip", "address", "replace", "192.168.100.1/30", "dev", FIRST_LINK);
}

/** Each DPU's address follows the host's own on that link. With `prepare`, the links are first brought up. */
export async function findDpus({ prepare }: { prepare: boolean }): Promise<string[]> {
  for (const link of prepare ? await readLinks() : []) {
    if (link.ifname === FIRST_LINK && !ipv4Of(link)) await addressFirstLink();
    await run("ip", "link", "set", "dev", link.ifname, "up");
  }
  const ips = (await readLinks()).flatMap((link) => ipv4Of(link) ?? []);
  return ips.map((ip) => ip.replace(/\d+$/, (last) => String(Number(last) + 1)));
}

/** Calls from a privileged port, by which the DPU knows that the caller is root. */
export async function callDpu(to: Address): Promise<DpuChannel> {
  for (let tries = 1; ; tries++) {
    const socket = connect({ ...to, localPort: randomInt(LOWEST_PORT, FIRST_UNPRIVILEGED_PORT) });
    try {
      await once(socket, "connect", { signal: AbortSignal.timeout(1000 * CONNECT_SECONDS) });
      return new DpuChannel(socket);
    } catch (cause) {
      socket.destroy();
      const { code } = cause as NodeJS.ErrnoException;
      if ((code === "EADDRINUSE" || code === "EADDRNOTAVAIL") && tries < PORT_TRIES) continue;
      throw new OfframpError("UNAVAILABLE", explain(code) ?? messageOf(cause), { cause });
    }
  }
}

function explain(code: string | undefined): string | undefined {
  if (code === "EACCES") return "only root may enrol a DPU; use sudo";
  if (code === "ECONNREFUSED")
    return "it takes no enrolment; install the package there, and run `systemctl enable --now offramp-enroll.socket`";
  if (code === "ABORT_ERR" || code === "EHOSTUNREACH") return "it does not answer; check rshim, and that it has booted";
  return undefined;
}
