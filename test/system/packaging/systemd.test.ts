// The .deb under a real systemd. One container plays both machines: the DPU's unit gets a network namespace and folders
// of its own, and both agents run with no settings at all, on the default addresses.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFailed, test } from "vitest";
import { packagePath } from "../../../common/versions.js";
import { bootContainer } from "../../support/container.js";
import { sharedRelease } from "../../support/release.js";
import { SILENCE_SECONDS } from "../../support/silence.js";
import { withRepeats } from "../../support/thorough.js";

const UNITS = ["offramp-host", "offramp-dpu"];
/** Most polls start the command, and so a Node. */
const PATIENCE = { timeout: 60_000, interval: 750 };
const HOME = "/usr/lib/offramp";

const TMFIFO = `
  ip link add tmfifo_net0 type veth peer name tmfifo_net0 netns dpu
  ip -n dpu address add 192.168.100.2/30 dev tmfifo_net0
  ip -n dpu link set tmfifo_net0 up`;
const DATA_LINK = `
  ip link add enp3s0f0np0 type veth peer name enp3s0f0s0 netns dpu
  ip address add 198.18.0.1/24 dev enp3s0f0np0
  ip link set enp3s0f0np0 up
  ip -n dpu address add 198.18.0.2/24 dev enp3s0f0s0
  ip -n dpu link set enp3s0f0s0 up`;
const CERTIFICATES = `
  cd /root
  offramp certs init
  offramp certs issue --hosts n1
  install -D -g offramp -m 640 -t /etc/offramp/tls offramp-ca/nodes/n1/host/*
  install -D -g offramp -m 640 -t /srv/dpu/etc/tls offramp-ca/nodes/n1/dpu/*`;
const DPU_APART = `[Service]
NetworkNamespacePath=/run/netns/dpu
BindPaths=/srv/dpu/etc:/etc/offramp /srv/dpu/run:/run/offramp /srv/dpu/state:/var/lib/offramp
RuntimeDirectory=
StateDirectory=
`;
const USERS = "groupadd science; useradd --create-home --groups science ann; useradd --create-home bob";
/** The steps of docs/operators/jobs.md. */
const ENABLE_JOBS = /^```sh\n(.*?)^```/ms.exec(readFileSync(packagePath("docs/operators/jobs.md"), "utf8"))![1];
/** Two ranks. With a file's name, they stay in their group until it appears, and then call again. */
const PROGRAM = `
  import { existsSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  const [home, awaited] = process.argv.slice(2);
  const { connect } = await import(home + "/dist/clients/typescript/index.js");
  const results = await Promise.all([0, 1].map(async (rank) => {
    const client = await connect();
    const group = await client.joinGroup({ name: "job-" + process.pid, rank, size: 2, timeoutMs: 30_000 });
    const data = (await client.allocate(Float32Array, 1_000_000)).fill(rank + 1);
    while (awaited && !existsSync(awaited)) await sleep(50);
    const { executedOn } = await group.allreduce(data, { op: "sum" });
    await client.close();
    return executedOn + " " + [...new Set(data)];
  }));
  console.log(results.join(", "));`;

/** Its lease has no group, and so holds up no drain. */
const SHARED_FILE = `
  import { writeFileSync } from "node:fs";
  import { dial } from "${HOME}/dist/cli/agent-status.js";
  import { AllocateRequest, CollectivesService } from "${HOME}/dist/common/api.js";
  import { callOnce } from "${HOME}/dist/common/grpc/grpc.js";
  const [request, terms] = [AllocateRequest.create({ length: 4 }), { peer: "the agent", timeoutMs: 30_000 }];
  const { path } = await callOnce(dial("/run/offramp/agent.sock"), CollectivesService.allocate, request, terms);
  writeFileSync(path, "mine", { flag: "r+" });
  console.log(path);`;

let container: Awaited<ReturnType<typeof bootContainer>>;
let afterInstall: string;

const sh = (script: string) => container.sh(script);
const property = (unit: string, name: string) => sh(`systemctl show --value --property=${name} ${unit}`);
const ofBoth = (name: string) => Promise.all(UNITS.map((unit) => property(unit, name)));
const journal = (unit: string, flags = "") => sh(`journalctl --sync; journalctl -q -o cat -u ${unit} ${flags}`);
const asNobody = (command: string) => sh(`setpriv --reuid=nobody --regid=nogroup --clear-groups ${command}`);
const allreduce = ({ home = HOME, after = "" } = {}) => asNobody(`${home}/bin/node /srv/job.mjs ${home} ${after}`);
const status = async (flags = "") => JSON.parse(await asNobody(`offramp status --json ${flags}`));
const groups = async () => (await status("--groups")).groups;
const paired = () => expect.poll(async () => (await status()).agents[0].pairings[0]?.state, PATIENCE).toEqual("paired");

/** Runs a script as a user who has logged in, and returns all that it printed, with its status if that is not 0. */
const as = (user: string, script: string) =>
  sh(`cd ~${user} 2>/dev/null || cd /
    setpriv --reuid=${user} --regid=${user} --init-groups --reset-env sh 2>&1 <<'END' || echo "status $?"\n${script}\nEND`);
const processesOf = (user: string) => sh(`pgrep --list-name --uid ${user} | cut -d' ' -f2 | sort | xargs`);

/** A job whose rank leaves a daemon behind. It runs until something ends it. */
async function startJob(user: string) {
  const ended = as(user, `exec offramp run sh -c 'setsid -f sleep 90; exec sleep 90' </dev/null`);
  await expect.poll(() => processesOf(user), PATIENCE).toMatch(/sleep sleep/);
  const { jobs } = JSON.parse(await as(user, "offramp jobs --json"));
  return { ended, listed: jobs, id: jobs[0].id };
}

function write(path: string, text: string) {
  mkdirSync(dirname(join(container.root, path)), { recursive: true });
  writeFileSync(join(container.root, path), text);
}

beforeAll(async () => {
  const built = sharedRelease();
  [container] = await Promise.all([bootContainer(), built.catch(() => {})]);
  copyFileSync((await built).deb, join(container.root, "srv/offramp.deb"));
  await sh("dpkg --force-unsafe-io --install /srv/offramp.deb");
  afterInstall = (await Promise.all([ofBoth("ActiveState"), ofBoth("UnitFileState")])).join();

  write("/srv/job.mjs", PROGRAM);
  write("/etc/systemd/system/offramp-dpu.service.d/apart.conf", DPU_APART);
  await sh(`
    install -d -o offramp /srv/dpu/run /srv/dpu/state
    ${CERTIFICATES}
    ${USERS}
    cp ${HOME}/packaging/network/50-offramp-tmfifo.network /etc/systemd/network/
    systemctl start systemd-networkd
    ip netns add dpu
    ${DATA_LINK}
    ${TMFIFO}
    systemctl daemon-reload
    systemctl set-environment OFFRAMP_SILENCE_SECONDS=${SILENCE_SECONDS}
    systemctl enable --now ${UNITS.join(" ")}`);
}, 600_000);

afterAll(() => container?.stop());

beforeEach(() => onTestFailed(async () => console.log(await sh("journalctl -n 60 -u 'offramp-*'"))));

test("installing starts and enables nothing", () => {
  expect(afterInstall).toBe("inactive,inactive,disabled,disabled");
});

test("both units get ready, pair, and serve an unprivileged user", async () => {
  expect(await ofBoth("ActiveState")).toEqual(["active", "active"]);
  await paired();
  expect((await status()).agents[0].pairings[0]).toMatchObject({ link: "tcp", dataAddress: "198.18.0.2" });
  expect(await allreduce()).toBe("dpu 3, dpu 3");
  await asNobody("offramp segments put note /etc/passwd");
  expect(await asNobody("offramp segments get note -")).toMatch(/^root:/);
  for (const pid of await ofBoth("MainPID")) expect(await sh(`ps -o user= -p ${pid}`)).toBe("offramp");
  await expect
    .poll(() => ofBoth("StatusText"), PATIENCE)
    .toEqual(UNITS.map(() => expect.stringContaining("0 groups; paired with")));
  expect(await journal("offramp-host", "-p info..info")).toMatch(/^serving role=host /m);
  for (const unit of UNITS) expect(await journal(unit, "-p err")).toBe("");
});

test("the host's unit runs a selftest's ranks for root alone", async () => {
  expect(await sh("cd /root; offramp selftest --hosts 127.0.0.1 --seconds 1")).toMatch(/^Passed: .*not direct/s);
  expect(await as("ann", "offramp selftest")).toMatch(/only root may run a selftest.*status 1$/s);
});

test("a user's shared file is made inside the sandbox, and opens for that user alone", async () => {
  write("/srv/file.mjs", SHARED_FILE);
  const path = await asNobody(`${HOME}/bin/node /srv/file.mjs`);
  expect(await asNobody(`head -c 4 ${path}`)).toBe("mine");
  expect(await sh(`setpriv --reuid=bob --regid=nogroup --clear-groups cat ${path} 2>&1 || true`)).toMatch(
    /Permission denied/,
  );
});

test.each(UNITS)("%s has an exposure of 2.5 or lower, and no setting that systemd ignores", async (unit) => {
  const rating = (await sh(`systemd-analyze security ${unit}`)).split("\n").at(-1)!;
  console.log(rating);
  expect(Number(/: (\d+\.\d)/.exec(rating)![1])).toBeLessThanOrEqual(2.5);
  expect(await sh(`systemd-analyze verify --man=no ${unit}.service 2>&1`)).toBe("");
});

describe("the launcher unit", () => {
  test("is off until it is enabled, and so are jobs", async () => {
    expect(await property("offramp-launcher.socket", "UnitFileState")).toBe("disabled");
    expect(await as("ann", "offramp run true")).toMatch(/jobs are off.*\nstatus/);
    await sh(`${ENABLE_JOBS}\ncp /etc/offramp/offramp.toml /srv/dpu/etc/; systemctl restart offramp-dpu`);
    await paired();
    expect(await sh("systemd-analyze verify --man=no offramp-launcher.socket offramp-launcher@0.service 2>&1")).toBe(
      "",
    );
  });

  test("starts ranks on both sides as the user who asked, with that user's groups", async () => {
    const id = await sh("id ann");
    expect(id).toContain("science");
    expect(await as("ann", "offramp run id : --on dpu id")).toBe(`${id}\n${id}`);
  });

  test("passes on neither the agent's sandbox nor its own privileges", async () => {
    const script = `touch ~/made /tmp/made; umask >/dev/stdout; ls /proc/self/fd; grep -E "^(Cap[PE]|NoNew)" /proc/self/status`;
    const printed = await as("bob", `offramp run --clean-env sh -c '${script}; cat /proc/self/cgroup'`);
    // The fifth descriptor is that of ls itself.
    expect(printed).toMatch(/^0022\n0\n1\n2\n3\n4\nCapPrm:\t0+\nCapEff:\t0+\nNoNewPrivs:\t0\n.*\/offramp-launcher@/s);
    expect(await sh("stat --format=%U /home/bob/made /tmp/made")).toBe("bob\nbob");
  });

  test.each([
    ["root", "never run as root"],
    ["offramp", "never run as the agent's user"],
    ["daemon", "never run as a system account"],
  ])("refuses %s", async (user, why) => {
    expect(await as(user, "offramp run --wdir / true")).toMatch(new RegExp(`${why}.*\nstatus`));
  });

  test("takes no request from a user, and a host none from its DPU", async () => {
    const connect = `net.connect("/run/offramp-launcher.sock").on("error", ({ code }) => console.log(code))`;
    expect(await as("ann", `${HOME}/bin/node -e '${connect}'`)).toBe("EACCES");
    expect(await as("ann", "offramp run --socket /srv/dpu/run/agent.sock --on host true")).toMatch(
      /from_dpu.*\nstatus/,
    );
  });

  test("keeps two users from each other's jobs, and from the agent's key", async () => {
    const users = ["ann", "bob"];
    const jobs = await Promise.all(users.map(startJob));
    const meddle = async (user: string, index: number) => {
      const [other, { id }] = [users[1 - index], jobs[1 - index]];
      expect(await as(user, "offramp jobs")).not.toContain(id);
      for (const verb of ["signal KILL", "kill"])
        expect(await as(user, `offramp ${verb} ${id}`)).toMatch(/\nstatus 1$/);
      const script = `cat /etc/offramp/tls/agent.key; kill $PPID; kill $(pgrep --newest --uid ${other} sleep)`;
      const refusals = /agent\.key: Permission denied.*Operation not permitted.*Operation not permitted/s;
      expect(await as(user, `offramp run sh -c '${script}'`)).toMatch(refusals);
    };
    await Promise.all(users.map(meddle));
    expect(jobs.map(({ listed }) => listed.map(({ user }) => user))).toEqual([["ann"], ["bob"]]);

    expect(await as("ann", `offramp kill ${jobs[0].id}`)).not.toContain("status");
    await jobs[0].ended;
    expect(await Promise.all(users.map(processesOf))).toEqual(["", expect.stringMatching(/sleep sleep/)]);

    // With the launcher itself killed, the job's cgroup is all that still holds the daemon.
    await sh("systemctl kill --signal=KILL --kill-whom=main 'offramp-launcher@*'");
    expect(await jobs[1].ended).toMatch(/status 137$/);
    await expect.poll(() => processesOf("bob"), PATIENCE).toBe("");
    await expect.poll(() => sh("systemctl list-units --all --no-legend 'offramp-launcher@*'"), PATIENCE).toBe("");
  });
});

test("the network snippet gives the host its address back when tmfifo returns", async () => {
  await sh("ip link delete tmfifo_net0");
  await expect.poll(async () => (await status()).agents[0].pairings[0].state, PATIENCE).not.toBe("paired");
  await sh(TMFIFO);
  await paired();
  expect(await sh("ip -brief address show tmfifo_net0")).toContain("192.168.100.1/30");
});

test.each(withRepeats([["kill -9", "KILL", "signal"]], [["a frozen event loop", "STOP", "watchdog"]]))(
  "both come back after %s, and no rank outlives them",
  async (_, signal, result) => {
    const { ended } = await startJob("ann");
    const before = await ofBoth("MainPID");
    await sh(`kill -${signal} ${before.join(" ")}`);
    for (const [index, unit] of UNITS.entries()) {
      await expect.poll(() => property(unit, "MainPID"), PATIENCE).not.toBe(before[index]);
      await expect.poll(() => property(unit, "ActiveState"), PATIENCE).toBe("active");
      expect(await journal(unit)).toContain(`Failed with result '${result}'`);
    }
    await ended;
    expect(await processesOf("ann")).toBe("");
    await paired();
    expect(await allreduce()).toBe("dpu 3, dpu 3");
  },
);

test("the watchdog outlasts the default silence limit", async () => {
  await sh("systemctl unset-environment OFFRAMP_SILENCE_SECONDS; systemctl restart offramp-host");
  expect(await property("offramp-host", "WatchdogUSec")).toBe("35s");
  await sh(`systemctl set-environment OFFRAMP_SILENCE_SECONDS=${SILENCE_SECONDS}`);
  await paired();
});

test("installing again leaves busy agents running, and they need none of their files", async () => {
  const before = await ofBoth("MainPID");
  const job = allreduce({ after: "/srv/installed" });
  await expect.poll(groups, PATIENCE).toHaveLength(1);
  expect(await sh("dpkg --force-unsafe-io --install /srv/offramp.deb")).toContain("systemctl restart offramp-host");
  try {
    await sh(`mv ${HOME} /srv/moved; touch /srv/installed`);
    expect(await job).toBe("dpu 3, dpu 3");
    expect(await allreduce({ home: "/srv/moved" })).toBe("dpu 3, dpu 3");
  } finally {
    await sh(`mv /srv/moved ${HOME}`);
  }
  expect(await ofBoth("MainPID")).toEqual(before);
});

test("reloading reads the certificates again, in the same process", async () => {
  const before = await ofBoth("MainPID");
  await sh(`systemctl reload ${UNITS.join(" ")}`);
  for (const unit of UNITS) await expect.poll(() => journal(unit), PATIENCE).toContain("reloaded the certificates");
  expect(await ofBoth("MainPID")).toEqual(before);
});

test("stopping waits for a job, beyond the unit's own timeout", async () => {
  write("/etc/systemd/system/offramp-host.service.d/short.conf", "[Service]\nTimeoutStopSec=6\n");
  const job = allreduce({ after: "/srv/stopping" });
  await expect.poll(groups, PATIENCE).toHaveLength(1);
  await sh("systemctl daemon-reload; systemctl stop --no-block offramp-host; sleep 7");
  expect(await property("offramp-host", "StatusText")).toMatch(/^draining; 1 group/);
  await sh("touch /srv/stopping");
  expect(await job).toBe("dpu 3, dpu 3");
  await expect.poll(() => property("offramp-host", "ActiveState"), PATIENCE).toBe("inactive");
  expect(await property("offramp-host", "Result")).toBe("success");
});

test("bad settings fail once, and the journal says why", async () => {
  write("/etc/offramp/offramp.toml", 'log_levle = "debug"\n');
  await expect(sh("systemctl restart offramp-host")).rejects.toThrow();
  // A unit that is going to be restarted is "activating".
  expect(await property("offramp-host", "ActiveState")).toBe("failed");
  expect(await property("offramp-host", "ExecMainStatus")).toBe("78");
  expect(await journal("offramp-host", "-p err")).toMatch(/offramp\.toml.*log_levle/);
  await sh("rm /etc/offramp/offramp.toml; systemctl start offramp-host");
  await paired();
});

test("a DPU listens for enrolment after an install, unless its admin has disabled that", async () => {
  // The real units need a DPU's side of tmfifo, and a CA. These take their place, as only the scripts are under test.
  const install = "[Install]\nWantedBy=multi-user.target";
  await sh(`cd /run/systemd/system
    echo '[Socket]\nListenStream=/run/enroll.sock\nAccept=yes\n${install}' >offramp-enroll.socket
    echo '[Service]\nExecStart=sleep 600\n${install}' >offramp-ca.service`);
  for (const [file, text] of Object.entries({ vendor: "0x15b3", device: "0xa2d4", class: "0x060400" }))
    write(`/srv/pci/0000:00:00.0/${file}`, text);
  const configure = (pci: string) =>
    sh(`unshare --mount sh -ec 'mount --bind ${pci} /sys/bus/pci/devices; /var/lib/dpkg/info/offramp.postinst configure 0' >/dev/null
      echo $(systemctl is-enabled offramp-enroll.socket || true; systemctl is-active offramp-enroll.socket)`);

  expect(await configure("/sys/bus/pci/devices")).toBe("disabled inactive");
  await sh("systemctl mask offramp-enroll.socket");
  expect(await configure("/srv/pci")).toBe("masked inactive");
  await sh("systemctl unmask offramp-enroll.socket; rm /var/lib/misc/offramp-enroll.enabled");
  expect(await configure("/srv/pci")).toBe("enabled active");
  await sh("systemctl disable --now offramp-enroll.socket");
  expect(await configure("/srv/pci")).toBe("disabled inactive");
});

test("purging stops everything and keeps the certificates", async () => {
  const enrolment = "offramp-enroll.socket offramp-ca.service";
  await sh(`systemctl enable --now ${enrolment}`);
  await sh("dpkg --purge offramp");
  expect(await sh(`echo $(systemctl is-enabled ${enrolment} || true; systemctl is-active ${enrolment})`)).toBe(
    "disabled disabled inactive inactive",
  );
  expect(await sh("pgrep --count --uid offramp || true")).toBe("0");
  expect(await sh("find /usr /var/lib/offramp* /etc/systemd -name 'offramp' -o -name 'offramp-*e' || true")).toBe("");
  expect(await sh("find /run /etc/systemd -name 'offramp-launcher*'")).toBe("");
  expect(await sh("ls /etc/offramp/tls")).toContain("agent.key");
});
