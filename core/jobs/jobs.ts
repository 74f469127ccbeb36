// All the jobs that this agent takes part in, as their head or as a node of their tree.
//
// A job's agents form a tree (tree.proto). Start-up, output, signals and PMI all travel along it: orders go down, and
// reports come up. The head has a Launch for each request, and a Job for each MPI_COMM_WORLD in it. Every agent has a
// Subtree, whose children are its own ranks (LocalRanks) and further agents (TreeConnection).
import { setTimeout as sleep } from "node:timers/promises";
import {
  NodeClient,
  NodeService,
  Side,
  type GetStatusResponse,
  type JobHost,
  type JobRecord,
} from "../../common/api.js";
import type { SpawnRequest, SpawnResponse, WaitJobResponse } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { TLS_CHANNEL_OPTIONS, callOnce, targetOf } from "../../common/grpc/grpc.js";
import type { OpenRequest } from "../../common/agents/internal.js";
import { quoted } from "../platform/text.js";
import { Subtree } from "./subtree.js";
import { STATUS, endWith } from "./ends.js";
import { Hosts } from "./hosts.js";
import { Launch, type Submitter } from "./launch.js";
import { UserJobs } from "./user-jobs.js";
import { GRACE_MS } from "./limits.js";
import { OutputTail } from "./output-tail.js";
import { ranksOf } from "./placement.js";
import { checkRequest, checkSignal } from "./request.js";
import { checkRole, checkAcceptsJob } from "./shares.js";
import type { Report, JobContext } from "./context.js";

const notFound = (id: string): OfframpError =>
  new OfframpError("NOT_FOUND", `you have no job ${quoted(id)} here; \`offramp jobs\` lists those that are running`);

/** A spawned job's id has the form LAUNCH_ID.NUMBER. */
const launchOf = (id: string): string => id.replace(/\.\d+$/, "");

export class Jobs {
  private readonly users = new Map<string, UserJobs>();

  constructor(private readonly context: JobContext) {}

  /** `onStart` is called only if this request starts a job, and not if it repeats an earlier request. */
  spawn(user: string, request: SpawnRequest, onStart: (launch: Launch) => void): Promise<SpawnResponse> {
    if (request.requestId === "") throw invalid("Spawn needs a request_id, such as a UUID, so that it can be repeated");
    const earlier = this.users.get(user)?.repeated(request);
    if (earlier) return earlier;
    const tail = new OutputTail();
    const launch = this.launch(user, request, tail);
    this.jobsOf(user).enter(launch, { request, tail });
    onStart(launch);
    return launch.spawned;
  }

  run(user: string, request: SpawnRequest, submitter: Submitter): Launch {
    const launch = this.launch(user, request, submitter);
    this.jobsOf(user).enter(launch);
    return launch;
  }

  /** Starts this agent's part of a job. Throws if the agent refuses the job. */
  openSubtree(open: OpenRequest, report: (report: Report) => void): Subtree {
    const { context } = this;
    const { own } = open;
    const { id, user, parent, head } = open.job!;
    checkAcceptsJob(context, parent !== "");
    const userJobs = this.jobsOf(user);
    userJobs.checkQuota(!own ? 0 : context.self().side === Side.HOST ? own.hostRanks.length : ranksOf(own).length);
    const subtree = new Subtree(context, open, report);
    userJobs.subtrees.add(subtree);
    context.log.info({ job: id, user, head, processes: subtree.processes }, "joined a job");
    void subtree.done.then(() => userJobs.subtrees.delete(subtree));
    return subtree;
  }

  /** Like `openSubtree`, for a request from a parent agent. */
  openSubtreeForParent(open: OpenRequest, report: (report: Report) => void): Subtree {
    checkRole(this.context, open);
    return this.openSubtree(open, report);
  }

  list(caller: string): JobRecord[] {
    const records = this.visibleTo(caller).flatMap(({ subtrees }) => [...subtrees].map(({ record }) => record));
    // An agent may be both the head and, further down, a relay or a leaf.
    return [...new Map(records.map((record) => [record.id, record])).values()];
  }

  wait(caller: string, id: string): Promise<WaitJobResponse> {
    const [outcome] = this.visibleTo(caller).flatMap(({ outcomes }) => outcomes.get(id) ?? []);
    if (!outcome) throw notFound(id);
    return outcome;
  }

  signal(caller: string, id: string, name: string): void {
    const signal = checkSignal(name);
    const { launch, subtree } = this.find(caller, id);
    if (launch && launch.id === id) launch.signal(signal);
    else if (launch?.jobs.has(id)) launch.jobs.get(id)!.signal(signal);
    else if (subtree) subtree.forwardToHead({ $case: "signal", signal });
    else throw notFound(id);
  }

  async kill(caller: string, id: string): Promise<void> {
    const { launch, subtree } = this.find(caller, id);
    const end = endWith(STATUS.killed, "CANCELLED", `the job was killed by ${caller}`);
    if (launch && (launch.id === id || subtree)) launch.kill(end);
    else if (subtree) subtree.forwardToHead({ $case: "failed", failed: end });
    else return void (await this.wait(caller, id));
    const timeout = new AbortController();
    // Long enough to give up on a silent agent.
    const late = sleep(1000 * this.context.config.silence_seconds + 2 * GRACE_MS, "late", { signal: timeout.signal });
    if ((await Promise.race([launch?.ended ?? subtree!.done, late]).finally(() => timeout.abort())) !== "late") return;
    throw new OfframpError("TIMED_OUT", "the job was told to end, and has not; is a process stuck in the kernel?");
  }

  private find(caller: string, id: string): { launch?: Launch; subtree?: Subtree } {
    const users = this.visibleTo(caller);
    return {
      launch: users.flatMap(({ launches }) => launches.get(launchOf(id)) ?? [])[0],
      subtree: users.flatMap(({ subtrees }) => [...subtrees]).find(({ record }) => record.id === id),
    };
  }

  private launch(user: string, asked: SpawnRequest, submitter: Submitter): Launch {
    const { context } = this;
    checkAcceptsJob(context, false);
    const request = checkRequest(asked);
    const userJobs = this.jobsOf(user);
    userJobs.checkQuota(0);
    const hosts = request.hosts.length > 0 ? request.hosts : [this.ownNode(request)];
    const spec = {
      ...{ user, request, names: userJobs.names, fromDpu: context.self().side === Side.DPU },
      hosts: new Hosts(hosts, (address) => this.statusAt(address)),
      findJob: (id: string) => userJobs.launches.get(launchOf(id))?.jobs.get(id),
    };
    const launch = new Launch(context, (open, report) => this.openSubtree(open, report), spec, submitter);
    void launch.ended.then(({ status, failure }) => {
      context.log.info({ job: launch.id, user, status, reason: failure?.message }, "a job ended");
    });
    return launch;
  }

  /** The default host list. On a DPU it names the host, unless every command is to run on the DPU. */
  private ownNode({ commands }: SpawnRequest): JobHost {
    const { node, side, address } = this.context.self();
    const here = side === Side.HOST || commands.every(({ info }) => info.side?.trim().toLowerCase() === "dpu");
    const agent = here ? address : this.context.pairings()[0]?.peer?.address;
    if (agent) return { name: node, address: agent };
    throw new OfframpError("UNAVAILABLE", "this DPU has not met its host; to run on the card, ask for the side dpu");
  }

  private statusAt(address: string): Promise<GetStatusResponse> {
    const client = new NodeClient(targetOf(address), this.context.credentials(), TLS_CHANNEL_OPTIONS);
    const timeoutMs = 1000 * this.context.config.silence_seconds;
    return callOnce(client, NodeService.getStatus, {}, { peer: `the agent at ${address}`, timeoutMs });
  }

  private visibleTo(caller: string): UserJobs[] {
    return [...this.users].flatMap(([user, userJobs]) => (caller === "root" || user === caller ? userJobs : []));
  }

  private jobsOf(user: string): UserJobs {
    if (!this.users.has(user)) this.users.set(user, new UserJobs(user));
    return this.users.get(user)!;
  }
}
