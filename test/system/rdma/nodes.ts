// The settings, certificates and PCI trees of the guest's two nodes, made out here where that is quick.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { createAuthority, writeCredentials } from "../../../cli/certs/authority.js";
import { writeDpuTree, writeHostTree } from "../../../cli/lab/pci-tree.js";
import { Side } from "../../../proto/api.js";

const TLS = { ca: "ca.pem", cert: "agent.pem", key: "agent.key" };

/** Node 0 leaves the choice of links to `auto`, and node 1 demands RDMA. */
export async function writeNodes(folder: string): Promise<void> {
  const authority = await createAuthority("RDMA test");
  for (const [index, link] of ["auto", "rdma"].entries()) {
    const host = `10.9.${index}.1`;
    for (const [side, name, ip] of [
      [Side.HOST, `host${index}`, host],
      [Side.DPU, `dpu${index}`, `10.9.${index}.2`],
    ] as const) {
      const at = (file: string) => join(folder, name, file);
      mkdirSync(at("state"), { recursive: true });
      if (side === Side.HOST) writeHostTree(at("sys"), 1);
      else writeDpuTree(at("sys"));
      const credentials = await authority.issue({ kind: "agent", side, node: `node${index}` });
      writeCredentials(credentials, { ca: at(TLS.ca), cert: at(TLS.cert), key: at(TLS.key) });
      const settings = {
        ...{ name, socket: "agent.sock", state_dir: "state", sysfs: "sys", tls: TLS },
        network: { listen: ip, link },
        pairing: { host, link },
        tuning: { workers: 2, chunk_bytes: "32 KiB" },
        pool: { limit_bytes: "64 MiB", region_bytes: "64 MiB" },
      };
      writeFileSync(at("offramp.toml"), stringify(settings));
    }
  }
}
