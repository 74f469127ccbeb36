// Which agent's `silence_seconds` applies to whom. The cases run together, to wait only once.
import { expect, onTestFinished, test } from "vitest";
import { compile } from "../../../clients/c/build.js";
import { start } from "../../jobs/support.js";
import { useFolder } from "../../../../support/cli.js";
import { clientOf, failureOf, remoteClientOf, useLab } from "../../../../support/cluster.js";
import { startProgram } from "../../../../support/ranks.js";
import { eventually, expectWorking, hostsOf, logOf, saying, termsFor } from "./support.js";

const LIMITS = { host0: 7, dpu0: 3600, host1: 5, dpu1: 6 };
const lab = useLab({ config: (name) => ({ silence_seconds: LIMITS[name] }) });
const folder = useFolder();

const silentFor = (seconds: number) => saying(`silent for ${seconds} s`);

test("agents with different limits work together; each goes by its own, and clients by their agent's", async () => {
  const program = await compile(folder, "test/unit/clients/c/silence.c");
  const [other, host] = hostsOf(lab());
  const inC = startProgram([program], { OFFRAMP_SOCKET: host.socket, RANK: "0", WORLD_SIZE: "1", OFFRAMP_DIRECT: "0" });
  const script = ["sh", "-c", "echo up; exec sleep 120"];
  const [headed, relayed] = [host, other].map(({ socket }) =>
    start(lab(), ["run", "--socket", socket, "--hosts", "node1", ...script]),
  );
  const clients = await Promise.all([
    clientOf({ socket: other.socket }),
    clientOf({ socket: host.socket }),
    remoteClientOf(lab(), host),
  ]);
  const terms = termsFor(lab(), 3);
  await expectWorking(await Promise.all(clients.map((client, rank) => client.joinGroup({ ...terms, rank }))));
  const [local, remote] = await Promise.all([clientOf({ socket: host.socket }), remoteClientOf(lab(), host)]);
  await Promise.all([inC.said("ready"), headed.untilLines(1), relayed.untilLines(1)]);

  process.kill(host.pid, "SIGSTOP");
  onTestFinished(() => void process.kill(host.pid, "SIGCONT"));
  const calls = [local, remote].flatMap((client) => [
    client.joinGroup({ ...termsFor(lab(), 1), rank: 0 }),
    client.pool.list(),
  ]);
  for (const failure of await Promise.all(calls.map(failureOf)))
    expect(failure).toMatchObject({ code: "UNAVAILABLE", message: silentFor(LIMITS.host1) });
  expect((await inC.ended).stdout).toEqual(silentFor(LIMITS.host1));
  expect((await headed.ended).stderr).toEqual(silentFor(LIMITS.host1));
  expect((await relayed.ended).stderr).toEqual(silentFor(LIMITS.host0));
  await eventually(() => expect(JSON.stringify(logOf(lab().nodes[1].dpu!))).toEqual(silentFor(LIMITS.dpu1)));
});
