// Finds a host's DPUs at the far ends of its tmfifo links, and calls them.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { connect, isIPv4 } from "node:net";
import { basename, join } from "node:path";
import { parseInterfaceStates } from "../../core/platform/network/interface-states.js";
import { isTmfifoName } from "../../core/platform/network/interfaces.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import type { NetworkInterface } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { Address } from "../../common/grpc/grpc.js";
import { packagePath } from "../../common/versions.js";
import { DpuChannel, FIRST_UNPRIVILEGED_PORT } from "./dpu-channel.js";
import { run } from "./programs.js";

const FIRST_LINK = "tmfifo_net0";
const CONNECT_SECONDS = 10;
/** As in glibc's bindresvport, lower ports are left to services. */
const LOWEST_PORT = 600;
const PORT_TRIES = 20;

const readLinks = async (): Promise<NetworkInterface[]> =>
  parseInterfaceStates(await run("ip", "-json", "address", "show")).filter(({ name }) => isTmfifoName(name));

const ipv4Of = ({ addresses }: NetworkInterface): string | undefined => addresses.find(({ ip }) => isIPv4(ip))?.ip;

/** Leaves an existing file alone, as the admin may have edited it. */
function installSnippet(name: string, folder: string): void {
  const [from, to] = [packagePath("packaging/network", name), join(folder, basename(name))];
  mkdirSync(folder, { recursive: true });
  if (!existsSync(to)) replaceFile(to, readFileSync(from, "utf8"));
}

/**
 * Restarting rshim removes the link, so a udev rule restores the address. The rule is installed first, in case of a
 * crash.
 */
async function addressFirstLink(): Promise<void> {
  installSnippet("90-offramp-tmfifo.rules", "/etc/udev/rules.d");
  if (existsSync("/etc/NetworkManager")) {
    installSnippet("90-offramp-tmfifo.conf", "/etc/NetworkManager/conf.d");
    if (existsSync("/run/NetworkManager")) await run("systemctl", "try-reload-or-restart", "NetworkManager");
  }
  await run("ip", "address", "replace", "192.168.100.1/30", "dev", FIRST_LINK);
}

/** Each DPU's address is one above the host's on that link. With `prepare`, the links are brought up first. */
export async function findDpus({ prepare }: { prepare: boolean }): Promise<string[]> {
  for (const link of prepare ? await readLinks() : []) {
    if (link.name === FIRST_LINK && !ipv4Of(link)) await addressFirstLink();
    await run("ip", "link", "set", "dev", link.name, "up");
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
    return "it is not listening for enrolment; install the package there, and run `systemctl enable --now offramp-enroll.socket`";
  if (code === "ABORT_ERR" || code === "EHOSTUNREACH") return "it does not answer; check rshim, and that it has booted";
  return undefined;
}
