// A CA's service on loopback, and hosts that are folders. It needs no root, and starts no agent.
import { execFile, spawn } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CaFolder } from "../../../../cli/certs/folder.js";
import { TokenStore } from "../../../../cli/enroll/token-store.js";
import { formatToken, pinOf } from "../../../../cli/enroll/token.js";
import { CLI } from "../../../../cli/lab/agent.js";
import { writeHostTree } from "../../../../cli/lab/pci-tree.js";
import { freePort } from "../../../support/ports.js";

/** Does not block, as a test may itself be the server that the command calls. */
export const command = (...args: string[]) =>
  new Promise<{ status: unknown; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [CLI, ...args], { timeout: 60_000 }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );

/** Makes a CA in `dir`, unless it has one. */
export async function serveCa(dir: string, port?: number) {
  const folder = new CaFolder(dir);
  if (port === undefined) await folder.create("test", 3650);
  port ??= await freePort();
  const flags = ["--dir", dir, "--listen", "127.0.0.1", "--port", String(port)];
  const server = spawn(process.execPath, [CLI, "enroll", "serve", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(server, "exit");
  let log = "";
  await new Promise((resolve, reject) => {
    server.stderr.on("data", (text) => (log += text).includes('"serving"') && resolve(0));
    void exited.then(() => reject(new Error(log)));
  });
  const address = `127.0.0.1:${port}`;
  return {
    folder,
    port,
    address,
    log: () => log,
    admin: (...args: string[]) => command("enroll", ...args, "--dir", dir),
    token: (nodes: string[], { ttlMs = 3_600_000, settings = [] as string[] } = {}) =>
      formatToken({
        ...new TokenStore(dir).create(nodes, new Date(Date.now() + ttlMs), settings),
        pin: pinOf(folder.root()),
        address,
      }),
    signal: (name: NodeJS.Signals) => server.kill(name),
    stop: () => (server.kill("SIGKILL"), exited),
  };
}

export type Ca = Awaited<ReturnType<typeof serveCa>>;

export function bareHost(home: string, node: string) {
  const config = join(home, "offramp.toml");
  const tls = { ca: join(home, "tls/ca.pem"), cert: join(home, "tls/agent.pem"), key: join(home, "tls/agent.key") };
  mkdirSync(home, { recursive: true });
  writeHostTree(join(home, "sys"), 0);
  writeFileSync(
    config,
    `sysfs = "sys"\n[tls]\n${Object.entries(tls)
      .map(([key, file]) => `${key} = "${file}"\n`)
      .join("")}`,
  );
  const flags = ["--config", config, "--no-start"];
  return {
    home,
    config,
    tls,
    enroll: (...args: string[]) => command("enroll", ...args, "--node", node, ...flags),
    renew: (...args: string[]) => command("enroll", "renew", ...args, ...flags),
    certificate: () => new X509Certificate(readFileSync(tls.cert)),
  };
}
