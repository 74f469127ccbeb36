// The settings, certificates and PCI trees of the guest's nodes, and its C programs, made out here where that is quick.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { stringify } from "smol-toml";
import { createAuthority, writeCredentials } from "../../../../../cli/certs/authority.js";
import { writeDpuTree, writeHostTree } from "../../../../../cli/lab/pci-tree.js";
import { buildLibrary } from "../../../../../clients/c/library.js";
import { buildGaspi } from "../../../../../clients/gaspi/library.js";
import { Side } from "../../../../../common/api.js";
import { packagePath } from "../../../../../common/versions.js";
import { compile } from "../../../../unit/clients/c/build.js";
import { SILENCE_SECONDS } from "../../../../support/silence.js";
import { THOROUGH } from "../../../../support/thorough.js";

const TLS = { ca: "ca.pem", cert: "agent.pem", key: "agent.key" };

async function writePrograms(folder: string): Promise<void> {
  const { path, cflags } = await buildLibrary();
  copyFileSync(path, join(folder, basename(path)));
  for (const source of [
    "test/unit/clients/c/memory.c",
    "test/unit/clients/c/one-sided.c",
    "test/system/core/native/rdma/rank.c",
  ])
    await compile(folder, source, ["-O1", ...cflags, path, "-Wl,-rpath,/guest"]);
  if (!THOROUGH) return;
  const gaspi = await buildGaspi({ fortran: true });
  copyFileSync(gaspi.path, join(folder, basename(gaspi.path)));
  const flags = ["-O2", ...gaspi.cflags, ...gaspi.libs];
  await compile(folder, "docs/examples/halo.c", flags);
  execFileSync("gfortran", [packagePath("docs/examples/halo.f90"), ...flags, "-o", join(folder, "halo-fortran")]);
}

/** Nodes 0 and 3 leave the choice of links to `auto`, node 1 demands RDMA, and node 2 is as in a lab. */
export async function writeNodes(folder: string): Promise<void> {
  await writePrograms(folder);
  const authority = await createAuthority("RDMA test");
  for (const [index, link] of ["auto", "rdma", "dma", "auto"].entries()) {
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
        silence_seconds: SILENCE_SECONDS,
        network: { listen: ip, link: link === "dma" ? "tcp" : link },
        pairing: { host, link },
        tuning: { workers: 2, chunk_bytes: "32 KiB" },
        pool: { limit_bytes: "64 MiB", region_bytes: "64 MiB" },
      };
      writeFileSync(at("offramp.toml"), stringify(settings));
    }
  }
}
