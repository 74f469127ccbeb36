// The samples of the operators' pages that install and upgrade Offramp, in containers with a real systemd.
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { packagePath, VERSION } from "../../../common/versions.js";
import { useFolder } from "../../support/cli.js";
import { bootContainer, run } from "../../support/container.js";
import { startRack } from "../../support/rack.js";
import { sharedRelease } from "../../support/release.js";
import { samples } from "../../support/samples.js";

const folder = useFolder();
const sample = (page: string, words: string) =>
  samples("sh", `operators/${page}`).find(({ code }) => code.includes(words))!.code;

describe("the samples for operators", { timeout: 600_000 }, () => {
  test("netplan takes the DPU's fixed address", async () => {
    mkdirSync(join(folder, "etc/netplan"), { recursive: true });
    const [{ code }] = samples("yaml", "operators/install.md");
    writeFileSync(join(folder, "etc/netplan/70-offramp.yaml"), code, { mode: 0o600 });
    await run("netplan", "generate", "--root-dir", folder);
    const written = readFileSync(join(folder, "run/systemd/network/10-netplan-enp3s0f0s0.network"), "utf8");
    expect(written).toContain("Address=10.10.1.1/16");
  });

  test("the packages are built", async () => {
    // There is no official Node for Arm here, so only the first one is bundled.
    symlinkSync(dirname(dirname(process.execPath)), join(folder, "node-v22-linux-x64"));
    const command = sample("install.md", "npm run package").replace(
      /~\S+arm64\n/,
      "--arch amd64 --no-compress --out ~",
    );
    const script = `cd "$0"; ${command.replaceAll("~", folder)}`;
    const { stdout } = await run("bash", "-ec", script, packagePath());
    for (const name of sample("install.md", "apt install").match(/(?<=\.\/)\S+/g)!) expect(stdout).toContain(name);
  });

  test("a node and its DPU are installed, tested and upgraded", async () => {
    const rack = await startRack(1);
    onTestFinished(rack.stop);
    const [{ host, dpu }] = rack.nodes;
    // Every container is amd64, and the new release is the same as the old.
    const { deb } = await sharedRelease();
    for (const name of [VERSION, "NEW"].flatMap((version) => [`${version}_amd64`, `${version}_arm64`]))
      for (const { root } of [host, dpu]) copyFileSync(deb, join(root, `root/offramp_${name}.deb`));

    for (const machine of [host, dpu]) await machine.sh("dpkg --purge offramp");
    await host.sh("ip address add 192.168.100.1/30 dev tmfifo_net0; ip link set tmfifo_net0 up");
    await host.sh(`cd /root\n${sample("install.md", "apt install")}`);
    await rack.head.sh("ssh node01 offramp enroll $(offramp enroll token --hosts node01)");
    const selftest = sample("troubleshooting.md", "selftest").replace("[01-08]", "01");
    expect(await rack.head.sh(`cd /root\n${selftest}`)).toMatch(/^Passed:/);

    const agents = () => Promise.all([host, dpu].map((machine) => machine.sh("pgrep --uid offramp")));
    const before = await agents();
    for (const line of sample("upgrading.md", "drain").split("\n").filter(Boolean)) {
      const machines = line.includes("# both") ? [host, dpu] : [line.includes("# DPU") ? dpu : host];
      for (const machine of machines) await machine.sh(`cd /root\n${line}`);
    }
    expect((await agents()).filter((pid) => before.includes(pid))).toEqual([]);
    await expect.poll(() => host.sh("offramp status --check >/dev/null && echo fit"), { interval: 750 }).toBe("fit");
  });

  test("without a package, the tarball's agent runs a job", async () => {
    const [container, { tarball }] = await Promise.all([bootContainer(), sharedRelease()]);
    onTestFinished(container.stop);
    const local = join(container.root, "usr/local");
    copyFileSync(process.execPath, join(local, "bin/node"));
    copyFileSync(tarball, join(folder, basename(tarball)));

    // The container cannot reach a registry, so npm runs outside it. See vitest.config.js for the variable.
    const [install, ...steps] = sample("install.md", "npm install").split("\n");
    const outside = `cd "$0"; NODE_EXTRA_CA_CERTS=$NPM_EXTRA_CA_CERTS ${install.replace("/usr/local", local)}`;
    await run("bash", "-ec", outside, folder);
    const scripts = [
      steps.join("\n"),
      `offramp certs init; offramp certs issue --hosts n1
       install -D -g offramp -m 640 -t /etc/offramp/tls offramp-ca/nodes/n1/host/*`,
      `cd /usr/local/lib/node_modules/offramp\n${sample("jobs.md", "prebuilds")}`,
      sample("jobs.md", "systemctl enable"),
      "useradd ann; setpriv --reuid=ann --regid=ann --clear-groups offramp run --wdir / id -un",
    ];
    let printed;
    for (const script of scripts) printed = await container.sh(`PATH=/usr/local/bin:$PATH; cd /srv\n${script}`);
    expect(printed).toBe("ann");
  });
});
