// A rack of bare machines: the namespace lab's network, with a container on each host and DPU, and on a head node.
// Each has a real systemd and sshd, and the .deb installed. The data ports have addresses, and the host's tmfifo has none.
// Host names are on a management network.
import { copyFileSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { namespaceNetwork } from "../../cli/lab/netns.js";
import type { AgentNetwork } from "../../cli/lab/network.js";
import { writeDpuTree, writeHostTree } from "../../cli/lab/pci-tree.js";
import { bootContainer, pristineRoot, run } from "./container.js";
import { sharedRelease } from "./release.js";

export type Machine = Awaited<ReturnType<typeof bootContainer>>;

/** Root's SSH key logs in on every machine, as root and as the DPU image's user, ubuntu. */
const IMAGE = `
  dpkg --force-unsafe-io --unpack /srv/offramp.deb; rm /srv/offramp.deb
  useradd --create-home ubuntu; echo 'ubuntu ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ubuntu
  ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
  install -D -m 644 /root/.ssh/id_ed25519.pub /etc/ssh/authorized_keys
  echo 'AuthorizedKeysFile /etc/ssh/authorized_keys\nUsePAM no' >/etc/ssh/sshd_config.d/rack.conf
  echo 'StrictHostKeyChecking no\nLogLevel ERROR\nKexAlgorithms curve25519-sha256' >/etc/ssh/ssh_config.d/rack.conf
  usermod --password '*' ubuntu`;

const netnsOf = ({ enter }: AgentNetwork) => enter[1].replace("--net=", "");

export async function startRack(size: number) {
  const folder = mkdtempSync(join(tmpdir(), "offramp-rack-"));
  const image = join(folder, "image");
  const network = await namespaceNetwork([...Array(size).fill(1), 0]);
  const names = network.nodes.map((_, index) => (index < size ? `node0${index + 1}` : "head"));
  const booted: Machine[] = [];

  async function boot(name: string, agent: AgentNetwork, side: string) {
    const flags = [
      `--network-namespace-path=${netnsOf(agent)}`,
      "--capability=CAP_NET_ADMIN",
      `--bind-ro=${join(folder, side, "bus/pci/devices")}:/sys/bus/pci/devices`,
    ];
    const machine = await bootContainer({ image, name, flags });
    booted.push(machine);
    await machine.sh("dpkg --force-unsafe-io --configure offramp");
    return machine;
  }

  async function stop() {
    await Promise.all(booted.map((machine) => machine.stop()));
    await network.close();
    await run("rm", "-rf", "--one-file-system", folder);
  }

  try {
    const [pristine, { deb }] = await Promise.all([pristineRoot(), sharedRelease()]);
    await run("cp", "--archive", "--reflink=auto", pristine, image);
    copyFileSync(deb, join(image, "srv/offramp.deb"));
    await run("chroot", image, "sh", "-ec", `mkdir -p /root/.ssh; ${IMAGE}`);
    const addresses = names.map((name, index) => `198.19.0.${index + 1} ${name}\n`);
    writeFileSync(join(image, "etc/hosts"), `127.0.0.1 localhost\n${addresses.join("")}`);
    writeHostTree(join(folder, "head"), 0);
    writeHostTree(join(folder, "host"), 1);
    writeDpuTree(join(folder, "dpu"));

    const head = await boot("head", network.nodes[size].host, "head");
    await head.sh(`ip link add mgmt type bridge; ip address add 198.19.0.${size + 1}/16 dev mgmt; ip link set mgmt up`);
    async function manage(machine: Machine, agent: AgentNetwork, port: string, ip: string) {
      const cable = `link add name c${ip} master mgmt up type veth peer name ${port} netns ${netnsOf(agent)}`;
      await run("nsenter", `--net=${netnsOf(network.nodes[size].host)}`, "ip", ...cable.split(" "));
      await machine.sh(`ip address add ${ip}/16 dev ${port}; ip link set ${port} up`);
    }
    const nodes = [];
    for (const [index, node] of network.nodes.slice(0, size).entries()) {
      const [host, dpu] = await Promise.all([
        boot(names[index], node.host, "host"),
        boot("localhost", node.dpus[0], "dpu"),
      ]);
      await host.sh("ip address flush dev tmfifo_net0; ip link set tmfifo_net0 down");
      await manage(host, node.host, "eno1", `198.19.0.${index + 1}`);
      await manage(dpu, node.dpus[0], "oob_net0", `198.19.1.${index + 1}`);
      nodes.push({ name: names[index], host, dpu });
    }
    return { head, nodes, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
