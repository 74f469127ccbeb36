// A namespace lab as an operator meets it: hosts with names on a management network, and ssh to reach them.
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { CLI } from "../../cli/lab/agent.js";
import type { Lab } from "../../cli/lab/lab.js";
import { quote } from "../../cli/shell.js";
import { loadConfig } from "../../core/platform/config/config.js";
import { eventually } from "../unit/core/groups/failures/support.js";

type Outcome = { status: number; stdout: string; stderr: string };

export function on(machine, script: string, env = {}): Promise<Outcome> {
  const [program, ...args] = [...machine.enter, "bash", "-c", script];
  return new Promise((resolve) =>
    execFile(program, args, { timeout: 100_000, env: { ...process.env, ...env } }, (error, stdout, stderr) =>
      resolve({ status: error ? Number(error.code ?? -1) : 0, stdout, stderr }),
    ),
  );
}

export const must = async (machine, script: string) => expect(await on(machine, script)).toMatchObject({ status: 0 });

/** Stands in for ssh: as that does, it joins its words and hands them to a shell on the other machine. */
const sshFor = ({ nodes }: Lab) => `#!/bin/sh
node=node0
while case $1 in -J) node=$2 ;; -o) ;; *) false ;; esac; do shift 2; done
case $1 in ubuntu@*) machine=dpu-of-$node ;; *) machine=$1 ;; esac
shift
case $machine in
${nodes
  .flatMap(({ name, host, dpu }) => [[name, host], ...(dpu ? [[`dpu-of-${name}`, dpu]] : [])] as any)
  .map(([name, { enter }]) => `  ${name}) exec ${enter.map(quote).join(" ")} sh -c "$*" ;;`)
  .join("\n")}
esac
exit 255
`;

/** Commands run on node0's host, as root, with that agent's certificate. */
export async function operate(lab: Lab) {
  const first = lab.nodes[0].host;
  const ipOf = (index: number) => `198.19.0.${index + 1}`;
  await must(
    first,
    `ip link add name mgmt type bridge && ip address add ${ipOf(0)}/24 dev mgmt && ip link set dev mgmt up`,
  );
  for (const [index, { host }] of [...lab.nodes.entries()].slice(1)) {
    const cable = `to${index}`;
    await must(
      first,
      `ip link add name ${cable} type veth peer name eno1 netns ${host.pid} && ip link set dev ${cable} master mgmt up`,
    );
    await must(host, `ip address add ${ipOf(index)}/24 dev eno1 && ip link set dev eno1 up`);
  }
  const [bin, hosts] = [join(lab.folder, "operator"), join(lab.folder, "hosts")];
  mkdirSync(bin);
  writeFileSync(hosts, lab.nodes.map(({ name }, index) => `${ipOf(index)} ${name}\n`).join(""));
  const scripts = {
    ssh: sshFor(lab),
    sudo: '#!/bin/sh\nexec "$@"\n',
    offramp: `#!/bin/sh\nexec ${process.execPath} ${CLI} "$@"\n`,
  };
  for (const [name, text] of Object.entries(scripts)) writeFileSync(join(bin, name), text, { mode: 0o755 });
  const { ca, cert, key } = loadConfig(first.config).tls;
  const env = {
    PATH: `${bin}:${process.env.PATH}:/usr/sbin:/sbin`,
    OFFRAMP_TLS_CA: ca,
    OFFRAMP_TLS_CERT: cert,
    OFFRAMP_TLS_KEY: key,
  };
  // Each command has a mount namespace of its own.
  const type = (line: string) => on(first, `mount --bind ${hosts} /etc/hosts && ${line}`, env);
  const list = `'node[0-${lab.nodes.length - 1}]'`;

  async function doctor(hostList = list) {
    const { status, stdout, stderr } = await type(`offramp doctor --hosts ${hostList} --json`);
    expect(stderr).toBe("");
    return { status, ...JSON.parse(stdout) };
  }
  const healthy = () => eventually(async () => expect(await doctor()).toMatchObject({ status: 0, findings: [] }), 500);

  /** Waits until that is doctor's only finding, and returns it. */
  async function finds(finding: object, hostList = list) {
    return eventually(async () => {
      const report = await doctor(hostList);
      expect(report.findings).toMatchObject([finding]);
      expect(report.status).toBe(report.findings[0].state === "failure" ? 2 : 1);
      return report.findings[0];
    }, 500);
  }

  /** Pastes the finding's lines. */
  async function cure({ paste }) {
    expect(paste).not.toEqual([]);
    for (const line of paste) expect(await type(line), line).toMatchObject({ status: 0 });
    await healthy();
  }
  return { type, list, doctor, healthy, finds, cure, bin };
}
