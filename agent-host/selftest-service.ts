// Starts this node's ranks of `offramp selftest`. The program is fixed: a caller gives only numbers and an address.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { AgentCore } from "../core/api/agent-core.js";
import { denied, isAdmin, watchExit } from "../core/api/server/callers.js";
import { duplex, type StreamHandler, type Stream } from "../core/api/server/handlers.js";
import { describeIdentity } from "../core/platform/tls/identity.js";
import { isIpAddress } from "../core/platform/network/interfaces.js";
import { OfframpError, invalid, messageOf, toFailure } from "../common/errors.js";
import { formatAddress, parseAddress } from "../common/grpc/grpc.js";
import { Heartbeat } from "../common/grpc/heartbeat.js";
import type {
  RunRanksRequest,
  RunRanksResponse,
  SelftestAssignment,
  SelftestServer,
} from "../common/agents/internal.js";
import { MAX_RANKS } from "../common/limits.js";
import { MAX_SELFTEST_RANKS, MAX_SELFTEST_SECONDS, MIN_SELFTEST_SECONDS } from "../common/agents/selftest.js";
import type { SelftestRankOptions } from "../common/agents/selftest.js";
import { packagePath } from "../common/versions.js";

const RANK_PROGRAM = packagePath("dist/cli/selftest/rank.js");
/** A rank's buffers are outside the heap, and have a fixed size. */
const HEAP_LIMIT = "--max-old-space-size=256";
/** A call's timeout exceeds the silence limit by this much, so that a silent agent is reported as the cause. */
const CALL_MARGIN_SECONDS = 15;
const STDERR_KEPT = 1000;

type RankStream = Stream<RunRanksRequest, RunRanksResponse>;
type Body = RunRanksResponse["body"];

function check(assignment: SelftestAssignment): SelftestAssignment {
  const { firstRank, ranks, size, seconds } = assignment;
  if (ranks < 1 || ranks > MAX_SELFTEST_RANKS || firstRank + ranks > size || size > MAX_RANKS)
    throw invalid(`a selftest has 1 to ${MAX_SELFTEST_RANKS} ranks on a node, within a group of at most ${MAX_RANKS}`);
  if (!(seconds >= MIN_SELFTEST_SECONDS && seconds <= MAX_SELFTEST_SECONDS))
    throw invalid(`a selftest lasts ${MIN_SELFTEST_SECONDS} to ${MAX_SELFTEST_SECONDS} seconds`);
  const address = parseAddress(assignment.rendezvous, "the rendezvous");
  if (!isIpAddress(address.host)) throw invalid("a selftest's rendezvous is an IP address and a port");
  return { ...assignment, rendezvous: formatAddress(address) };
}

/** `exited` never rejects. */
function startRank(
  argument: SelftestRankOptions,
  send: (body: Body) => void,
): { child: ChildProcess; exited: Promise<void> } {
  const child = spawn(process.execPath, [HEAP_LIMIT, RANK_PROGRAM, JSON.stringify(argument)], {
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  let stderr = "";
  child.stderr?.on("data", (text: Buffer) => (stderr = (stderr + text.toString()).slice(-STDERR_KEPT)));
  child.on("message", (body) => send(body as Body));
  const lost = (how: string): void => {
    const message = `rank ${argument.rank} ${how}${stderr && `: ${stderr.trim()}`}`;
    if (!child.killed) send({ $case: "failure", failure: toFailure(new OfframpError("INTERNAL", message)) });
  };
  const exited = once(child, "close").then(
    ([status, signal]) => {
      if (status !== 0) lost(signal ? `was killed by ${signal}` : `exited with status ${status}`);
    },
    (error) => lost(`did not start: ${messageOf(error)}`),
  );
  return { child, exited };
}

export function selftestService(core: AgentCore): SelftestServer {
  const { socket, silence_seconds: silenceSeconds } = core.self.config;
  const callSeconds = silenceSeconds + CALL_MARGIN_SECONDS;
  const draining = new OfframpError("UNAVAILABLE", "its host agent is draining; run `offramp drain --resume` there");
  /** The ranks of the current selftest. It stays set until the last rank has exited. */
  let running: ChildProcess[] | undefined;

  function handleStream(stream: RankStream): StreamHandler<RunRanksRequest> {
    const caller = core.callers.of(stream.call);
    if (!isAdmin(caller))
      throw denied("only root may run a selftest; use sudo on a host, or --tls with `offramp certs user root`");
    const send = (body: Body): void => stream.send({ body });
    let children: ChildProcess[] | undefined;
    let deadline: NodeJS.Timeout | undefined;
    const kill = (): void => children?.forEach((child) => child.kill("SIGKILL"));
    const stopWatching = watchExit(caller.kind === "user" ? caller.pid : 0, () => stream.close());
    const heartbeat = new Heartbeat(
      silenceSeconds,
      () => {
        // A drain must not wait for a selftest.
        if (core.load().draining) stream.close(draining);
        else if (stream.call.writableLength === 0) send(undefined);
      },
      (how) => stream.close(new OfframpError("TIMED_OUT", `the selftest's caller ${how}`)),
    );
    stream.expectOpening(silenceSeconds, () => children !== undefined);

    function start({ firstRank, ranks, run, size, rendezvous, seconds }: SelftestAssignment): void {
      if (children) throw invalid("send one assignment");
      if (core.load().draining) throw draining;
      if (running) throw new OfframpError("RESOURCE_EXHAUSTED", "another selftest is running there; wait for it");
      const by = caller.kind === "user" ? `user ${caller.user}` : describeIdentity(caller);
      core.log.info({ by, seconds }, "starting a selftest");
      // Only an agent that a lab started has an IPC channel.
      send({ $case: "started", started: { lab: process.send !== undefined, silenceSeconds } });
      const shared = { run, size, rendezvous, seconds, socket, timeoutMs: 1000 * callSeconds };
      const exits: Promise<void>[] = [];
      running = children = [];
      process.on("exit", kill);
      try {
        for (let rank = firstRank; rank < firstRank + ranks; rank++) {
          const { child, exited } = startRank({ ...shared, rank }, send);
          children.push(child);
          exits.push(exited);
        }
      } finally {
        void Promise.all(exits).then(() => {
          running = undefined;
          process.off("exit", kill);
          stream.close();
        });
      }
      const limit = Math.ceil(2 * (seconds + callSeconds));
      const late = new OfframpError("TIMED_OUT", `its ranks had not finished after ${limit} s`);
      deadline = setTimeout(() => stream.close(late), 1000 * limit);
    }

    return {
      message({ assignment }) {
        heartbeat.heard();
        if (assignment) start(check(assignment));
      },
      halfClosed: () => (children ? kill() : stream.close()),
      closed() {
        clearTimeout(deadline);
        heartbeat.stop();
        stopWatching();
        kill();
      },
    };
  }

  return { runRanks: duplex(handleStream) };
}
