// A real Slurm on the hosts of a --netns lab, from the packages that scripts/install-tools.sh unpacks.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, vi } from "vitest";
import { markOf } from "../../../../cli/lab/folder.js";
import type { Lab, LabNode } from "../../../../cli/lab/lab.js";
import { packagePath } from "../../../../common/versions.js";

const USR = packagePath(".tools/slurm/usr");
const ipOf = ({ host }: LabNode) => host.address.split(":")[0];

const settings = (lab: Lab, folder: string, plugins: string) => `
ClusterName=lab
SlurmctldHost=node0(${ipOf(lab.nodes[0])})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
PluginDir=${plugins}
StateSaveLocation=${folder}/state
SlurmdSpoolDir=${folder}/spool-%n
SlurmctldPidFile=${folder}/slurmctld.pid
SlurmdPidFile=${folder}/%n.pid
SlurmctldLogFile=${folder}/slurmctld.log
SlurmdLogFile=${folder}/%n.log
${lab.nodes.map((node) => `NodeName=${node.name} NodeAddr=${ipOf(node)} CPUs=2 Features=offramp`).join("\n")}
PartitionName=all Nodes=ALL Default=YES State=UP
`;

/** Nothing of the lab is in the environment: each node has its agent at the default socket, and knows the others' names. */
export async function startSlurm(lab: Lab) {
  const folder = join(lab.folder, "slurm");
  const libraries = join(
    USR,
    "lib",
    readdirSync(join(USR, "lib")).find((name) => name.endsWith("-linux-gnu"))!,
  );
  const plugins = join(libraries, "slurm-wlm");
  const env = {
    PATH: [join(USR, "bin"), join(lab.folder, "bin"), dirname(process.execPath), "/usr/sbin:/usr/bin:/bin"].join(":"),
    LD_LIBRARY_PATH: `${libraries}:${plugins}`,
    SLURM_CONF: join(folder, "slurm.conf"),
    ...markOf(lab.folder),
  };
  mkdirSync(folder);
  writeFileSync(env.SLURM_CONF, settings(lab, folder, plugins));
  writeFileSync(join(folder, "cgroup.conf"), "CgroupPlugin=cgroup/v1\n");
  const hosts = ["127.0.0.1 localhost", ...lab.nodes.map((node) => `${ipOf(node)} ${node.name}`)];
  writeFileSync(join(folder, "hosts"), `${hosts.join("\n")}\n`);

  /** In the agent's own network and mounts, under the node's name. */
  const on = ({ name, host }: LabNode, ...command: string[]) => [
    ...["--target", `${host.pid}`, "--net", "--mount", "unshare", "--uts"],
    ...["sh", "-ec", 'hostname "$0"; cd /; exec "$@"', name, ...command],
  ];
  for (const node of lab.nodes) {
    expect(readlinkSync(`/proc/${node.host.pid}/ns/mnt`)).not.toBe(readlinkSync("/proc/self/ns/mnt"));
    const mounts = `mount -n --bind "$0" /etc/hosts; mount -n -t tmpfs run /run; ln -s "$1" /run/offramp`;
    execFileSync("nsenter", on(node, "sh", "-ec", mounts, join(folder, "hosts"), dirname(node.host.socket)), { env });
  }

  const daemons = [
    on(lab.nodes[0], join(USR, "sbin/slurmctld-wlm"), "-D"),
    ...lab.nodes.map((node) => on(node, join(USR, "sbin/slurmd-wlm"), "-D", "-d", join(USR, "sbin/slurmstepd-wlm"))),
  ].map((words) => spawn("nsenter", words, { env, stdio: "ignore" }));
  const exits = daemons.map((daemon) => once(daemon, "exit"));

  const slurm = {
    /** Runs a command on node0, and returns what it printed. */
    run: async (...command: string[]) =>
      (await promisify(execFile)("nsenter", on(lab.nodes[0], ...command), { env, timeout: 90_000 })).stdout,
    logs: () =>
      readdirSync(folder)
        .flatMap((file) => (file.endsWith(".log") ? readFileSync(join(folder, file), "utf8") : []))
        .join("\n"),
    async stop() {
      for (const daemon of daemons) daemon.kill("SIGKILL");
      await Promise.all(exits);
    },
  };
  try {
    const states = () => slurm.run("sinfo", "--noheader", "--format=%t %D");
    await vi.waitFor(async () => expect(await states()).toBe(`idle ${lab.nodes.length}\n`), 60_000);
  } catch (cause) {
    await slurm.stop();
    throw new Error(`Slurm did not start:\n${slurm.logs()}`, { cause });
  }
  return slurm;
}
