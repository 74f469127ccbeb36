// The parts that host and DPU agents share: an engine, groups, sessions and their servers.
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import {
  NodeService,
  PairingState,
  SegmentsService,
  type PoolStatus,
  type GetStatusResponse,
  type Load,
  type Pairing,
} from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { messageOf } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { ClusterService } from "../../common/agents/internal.js";
import { Engine } from "../engine/engine.js";
import { Cluster } from "../groups/cluster.js";
import { EnginePort } from "../groups/engine-port.js";
import { Groups } from "../groups/groups.js";
import type { Engines } from "../groups/placement.js";
import { Totals } from "../groups/recorder.js";
import { Admissions } from "../links/admission.js";
import { Fabric } from "../links/fabric.js";
import { Link } from "../links/link.js";
import { removeAbandonedFiles } from "../memory/shared-file.js";
import { withPool, type SegmentStore } from "../memory/store.js";
import { lanePath } from "../native/lane.js";
import { descriptorOf, system, takeDescriptor } from "../native/system.js";
import { whyNoVerbs } from "../native/rdma.js";
import { Plane } from "../plane/plane.js";
import { Listeners, idleTimeoutMs } from "../platform/network/listeners.js";
import type { Log } from "../platform/log.js";
import { printable } from "../platform/text.js";
import { DENIED } from "../platform/tls/tls.js";
import { Accounts } from "../sessions/accounts.js";
import { JoinThrottle } from "../sessions/join-throttle.js";
import { plainStore } from "../sessions/plain-store.js";
import type { SessionServices } from "../sessions/session.js";
import { Callers, localUser, type User } from "./server/callers.js";
import { clusterService } from "./services/cluster.js";
import { addCollectivesService } from "./services/collectives.js";
import { ConnectionLimit } from "./server/connection-limit.js";
import { acceptLocal, acceptTls, createGrpcServer } from "./server/grpc-server.js";
import type { DpuCalls } from "./services/inspection.js";
import { jobContext } from "./job-context.js";
import { addJobServices } from "./services/jobs.js";
import { LaneServer } from "./lane-server.js";
import { nodeService } from "./services/node.js";
import { pinger, type DpuLinks } from "./services/pings.js";
import type { DpuPools } from "./pool/choice.js";
import { segmentsService } from "./services/segments.js";
import { SessionPool } from "./pool/session-pool.js";
import type { Self } from "./self.js";
import { addStandardServices } from "./services/standard.js";

const DRAIN_POLL_MS = 100;

/** The behaviour that differs between a host agent and a DPU agent. */
export interface Role extends Omit<Engines, "own"> {
  pairings(): Pairing[];
  /** On a host: finds a DPU by its stored id. */
  findDpu?(id: string): DpuLinks | undefined;
  readonly dpuCalls?: DpuCalls;
  /** On a host: adds the calls of direct ranks to `totals`. Only the DPUs see those calls. */
  fetchTotals?(): Promise<unknown>;
  /** The pools that callers can reach from here. */
  pools(): DpuPools;
  /** On a DPU: the status of its pool. */
  poolStatus?(): PoolStatus | undefined;
  /** A DPU tells its host at once, so that a job can follow `offramp drain --resume`. */
  drainingChanged?(): void;
  close(): void;
}

export class AgentCore {
  readonly callers = new Callers();
  /** Counters for the calls of this agent's ranks. */
  readonly totals = new Totals();
  readonly plane: Plane;
  readonly admissions: Admissions;
  readonly server = createGrpcServer();
  readonly engine: Engine;
  /** Connects this agent's sessions to its own engine. */
  readonly ownPort: EnginePort;
  private readonly accounts: Accounts;
  private readonly groups: Groups;
  private readonly cluster: Cluster;
  private readonly connections: ConnectionLimit;
  private readonly fabric: Fabric;
  private readonly listeners: Listeners;
  private role: Role | undefined;

  constructor(
    readonly self: Self,
    readonly log: Log,
    /** The pool of a DPU that has one. */
    pool?: SegmentStore,
  ) {
    // Load the RDMA addon before any link is up. Compiling it would block the agent long enough to miss heartbeats.
    if ([self.config.pairing.link, self.config.network.link].some((link) => link === "auto" || link === "rdma"))
      whyNoVerbs();
    const { tuning, network, silence_seconds } = self.config;
    this.listeners = new Listeners(log);
    this.connections = new ConnectionLimit(self.config.limits.sessions, log);
    this.cluster = new Cluster(
      self.tls,
      () => self.agent(),
      silence_seconds,
      (pipe) => this.groups.answer(pipe),
    );
    this.plane = new Plane(tuning.staging_bytes, self.workers, network.traffic_class, silence_seconds);
    this.admissions = new Admissions(this.plane);
    this.fabric = new Fabric(
      self.bootId,
      { admissions: this.admissions, dataPort: self.config.network.data_port },
      (agent, preference) => this.cluster.askAdmission(agent, preference),
      self.config.network.link,
    );
    self.tls.on("denied", ({ side, node }) => this.fabric.close(DENIED, (to) => to.side === side && to.node === node));
    this.accounts = new Accounts(self.config.limits);
    const store = withPool(plainStore(this.accounts), pool);
    this.engine = new Engine(self.bootId, this.fabric, this.plane, log, (at) => this.cluster.identify(at), store);
    const [near, far] = Link.pair(this.plane);
    this.ownPort = new EnginePort(near, () => self.agent());
    this.engine.serve(far);
    const engines = { own: this.ownPort, dpus: () => this.role!.dpus(), whyNoDpu: () => this.role!.whyNoDpu() };
    const proposal = { chunkBytes: tuning.chunk_bytes, window: tuning.window, eagerBytes: tuning.eager_bytes };
    this.groups = new Groups(engines, this.cluster, proposal, this.totals, log);
  }

  /** Resolves once every socket takes connections. The role must have added its own services to `server`. */
  async serve(role: Role): Promise<void> {
    this.role = role;
    const { server, listeners, self } = this;
    const { socket, network, silence_seconds } = self.config;
    const services = this.addServices();
    removeAbandonedFiles();
    const local = acceptLocal(server, idleTimeoutMs(silence_seconds));
    const remote = acceptTls(server, self.tls, this.connections, idleTimeoutMs(silence_seconds));
    try {
      await listeners.tcp(network.listen, network.port, remote);
      await listeners.data(network.listen, network.data_port, (fd) => this.admissions.accept(fd));
      await listeners.unix(
        lanePath(socket),
        this.identified((connection, user) => new LaneServer(takeDescriptor(connection), user, services)),
      );
      await listeners.unix(
        socket,
        this.identified((connection, user) => {
          this.callers.label(connection, user);
          local(connection);
        }),
      );
      await this.serveMetrics();
    } catch (error) {
      this.stop();
      throw error;
    }
  }

  load(): Load {
    const { groups, engine } = this;
    const running = new Set([...groups.running(), ...engine.running()]);
    return {
      ...this.self.machine.load(),
      groups: running.size,
      draining: groups.draining,
      fabric: this.fabric.report(),
      stagingBytes: this.plane.native.stagedBytes(),
      stagingLimitBytes: this.self.config.tuning.staging_bytes,
      pool: this.role?.poolStatus?.(),
    };
  }

  /** Whether any rank has joined, or is joining, through that port. */
  hasRanksAt(port: EnginePort): boolean {
    return this.groups.uses(port);
  }

  status(): GetStatusResponse {
    return { agent: this.self.status(this.load()), pairings: this.role?.pairings() ?? [] };
  }

  /** One line, for a service manager. */
  summary(): string {
    const { groups, draining } = this.load();
    const states = this.role?.pairings().map(({ peer, state, reason }) => {
      const words = `${nameOf(PairingState, state)}${peer ? ` with ${peer.name}` : ""}`;
      return reason ? `${words} (${reason})` : words;
    });
    const pairing = states?.join(", ") || "no DPU has registered";
    return printable(`${draining ? "draining; " : ""}${groups} ${groups === 1 ? "group" : "groups"}; ${pairing}`);
  }

  /** Refuses new groups, and resolves when none is left. The caller sets the deadline. */
  async drain(): Promise<void> {
    this.setDraining(true);
    while (this.load().groups > 0) await sleep(DRAIN_POLL_MS);
  }

  /** Calls in flight fail on every rank, as if the agent had died. The process should exit next. */
  stop(): void {
    this.role?.close();
    this.listeners.close();
    this.fabric.close("this agent is stopping");
    this.server.forceShutdown();
    this.self.machine.close();
  }

  private setDraining(draining: boolean): void {
    if (draining === this.groups.draining) return;
    this.log.info(draining ? "draining" : "taking new groups again");
    this.groups.draining = this.engine.draining = draining;
    this.role?.drainingChanged?.();
  }

  private async serveMetrics(): Promise<void> {
    const { listen } = this.self.config.metrics;
    if (listen === "") return;
    const { host, port } = parseAddress(listen, "metrics.listen");
    const { acceptScrapes } = await import("./metrics/metrics.js");
    const scrape = acceptScrapes({
      status: () => this.status(),
      totals: this.totals,
      fetchTotals: async () => this.role!.fetchTotals?.(),
      accounts: this.accounts,
    });
    await this.listeners.tcp(host, port, scrape);
  }

  private addServices(): SessionServices {
    const { server, callers, cluster, fabric, groups, accounts, self, log } = this;
    const { network, socket, silence_seconds: silenceSeconds } = self.config;
    const services: SessionServices = {
      groups,
      accounts,
      tokens: new Map(),
      throttle: new JoinThrottle(),
      poolCalls: (user, segments) => new SessionPool(user, segments, accounts, () => this.role!.pools()),
      lane: lanePath(socket),
      silenceSeconds,
      log,
    };
    const node = nodeService({
      callers,
      groups,
      accounts,
      pools: () => this.role!.pools(),
      ping: pinger(this.ownPort, (id) => this.role!.findDpu?.(id)),
      status: () => this.status(),
      setDraining: (draining) => this.setDraining(draining),
      dpus: this.role!.dpuCalls,
    });
    server.addService(NodeService, node);
    server.addService(
      SegmentsService,
      segmentsService(callers, services, () => this.role!.pools()),
    );
    addCollectivesService(server, services, callers);
    server.addService(
      ClusterService,
      clusterService({
        self: cluster.self,
        dataPort: network.data_port,
        silenceSeconds,
        callers,
        fabric,
        groups,
      }),
    );
    const state = { pairings: () => this.role!.pairings(), draining: () => groups.draining };
    addJobServices(server, callers, { ...jobContext(self), ...state, log });
    addStandardServices(server);
    return services;
  }

  private identified(accept: (connection: Socket, user: User) => void): (connection: Socket) => void {
    const identify = async (connection: Socket): Promise<void> => {
      const peer = system().peerCredentials(descriptorOf(connection));
      if (!this.connections.admit(`uid ${peer.uid}`, connection)) return;
      const user = await localUser(peer, 1000 * this.self.config.silence_seconds);
      if (!connection.destroyed) accept(connection, user);
    };
    return (connection) => {
      identify(connection).catch((error) => {
        this.log.warn({ error: messageOf(error) }, "refused a local connection");
        connection.destroy();
      });
    };
  }
}
