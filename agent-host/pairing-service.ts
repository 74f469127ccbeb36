// Takes the registrations of this node's DPUs, and offers each a data link.
import { isDeepStrictEqual } from "node:util";
import { Side } from "../common/api.js";
import { nameOf } from "../common/names.js";
import { OfframpError, messageOf } from "../common/errors.js";
import { Heartbeat } from "../common/grpc/heartbeat.js";
import type { DataAddresses, Hello, PairingServer } from "../common/agents/internal.js";
import { MAX_DPUS } from "../common/limits.js";
import type { AgentCore } from "../core/api/agent-core.js";
import { denied } from "../core/api/server/callers.js";
import { checkAgentIdentity } from "../core/api/services/cluster.js";
import { duplex } from "../core/api/server/handlers.js";
import { PoolPort } from "../core/api/pool/port.js";
import { namedFabric } from "../core/api/self.js";
import { negotiate } from "../core/groups/protocol.js";
import { agree, kindOf, preferenceFor } from "../core/links/choice.js";
import type { Config } from "../core/platform/config/config.js";
import { addressesFor, listensEverywhere } from "../core/platform/network/interfaces.js";
import { Dpu, type Registration } from "./dpu.js";
import { PendingEchoes } from "./echoes.js";
import type { RefusedDpus } from "./refused-dpus.js";

/** The least time between trials. It limits the tokens and links that a faulty DPU can ask for. */
const TRIAL_GAP_MS = 6000;

/** The addresses at which DPUs may dial the data link. Throws if pairing.data cannot work. */
export function dataAddresses(config: Config): DataAddresses {
  const { network, pairing } = config;
  const auto = pairing.data.toLowerCase() === "auto";
  if (auto && !listensEverywhere(network.listen)) return { all: [network.listen], onFabric: [] };
  const all = addressesFor("pairing.data", pairing.data);
  // Offer the other addresses too, as the fabric may be on an adapter that the DPU cannot reach.
  const onFabric = auto ? namedFabric(config).filter((ip) => all.includes(ip)) : [];
  return { all: [...new Set([...onFabric, ...all])], onFabric };
}

export function pairingService(core: AgentCore, dpus: Map<string, Dpu>, refused: RefusedDpus): PairingServer {
  const { self, callers, admissions, log } = core;
  const { config } = self;

  self.tls.setMaxListeners(2 * MAX_DPUS);

  function recordFor(registration: Registration): Dpu {
    const { id } = registration.status;
    if (!dpus.has(id) && dpus.size >= MAX_DPUS) {
      const [stale] = [...dpus].find(([, { port }]) => !port) ?? [];
      if (stale === undefined) throw new OfframpError("RESOURCE_EXHAUSTED", `a host may have ${MAX_DPUS} DPUs`);
      dpus.delete(stale);
    }
    const dpu =
      dpus.get(id) ?? new Dpu(registration, log, { admissions, dataPort: config.network.data_port }, core.totals);
    dpus.set(id, dpu);
    return dpu;
  }

  return {
    pair: duplex((stream) => {
      const caller = callers.agent(stream.call);
      const { node } = self.tls.identity;
      if (caller.side !== Side.DPU || caller.node !== node) {
        throw denied(
          `this host pairs only with the DPUs of node ${node}, and the caller is the ${nameOf(Side, caller.side)} of ${caller.node}`,
        );
      }
      const address = stream.call.getPeer().replace(/^::ffff:|:\d+$/g, "");
      let current: { dpu: Dpu; registration: Registration } | undefined;
      let offered: DataAddresses | undefined;
      /** The trial that the DPU has asked for. The host answers once the current link is unused. */
      let wanted: "retryRdma" | "move" | undefined;
      let triedAt = -Infinity;
      const { serial } = self.tls.files;
      const beat = (): void => {
        // The DPU reconnects at once and learns the new expiry date. Its data link stays up meanwhile.
        if (self.tls.files.serial !== serial)
          stream.close(new OfframpError("UNAVAILABLE", "the host has a new certificate"));
        else if (current) {
          stream.send({ body: { $case: "heartbeat", heartbeat: core.load() } });
          sendNewAddresses();
          answerTrial(current.dpu);
        }
      };
      const echoes = new PendingEchoes((echo) => stream.send({ body: { $case: "echo", echo } }));
      const heartbeat = new Heartbeat(config.silence_seconds, beat, (how) =>
        stream.close(new OfframpError("UNAVAILABLE", `the DPU ${how}`)),
      );

      const forwardDenyList = (): void => {
        const denyList = self.tls.clusterDenyList;
        if (denyList !== undefined) stream.send({ body: { $case: "denyList", denyList } });
      };

      function welcome({ status, agent, link, whyNotRdma }: Hello): void {
        const protocol = negotiate([self.agent(), checkAgentIdentity(agent, caller)]);
        if (current || !status?.id) throw new OfframpError("INVALID_ARGUMENT", "expected one hello, with an id");
        const own = { ...preferenceFor(config.pairing.link), name: "the host" };
        const agreed = agree("pairing.link", { link, whyNotRdma, name: "the DPU" }, own);
        const registration = {
          status,
          agent: agent!,
          address,
          echoes,
          close: (error: unknown) => stream.close(error),
        };
        const dpu = recordFor(registration);
        dpu.register(registration);
        current = { dpu, registration };
        refused.remove(status);
        const token = admissions.issue(kindOf(agreed), (connection) =>
          dpu.connect(connection, registration, agreed.whyNotRdma),
        );
        offered = dataAddresses(config);
        const offer = {
          dataAddresses: offered.all,
          onFabric: offered.onFabric,
          dataPort: config.network.data_port,
          token,
          protocol,
        };
        stream.send({ body: { $case: "welcome", welcome: { status: self.status(core.load()), ...offer, ...agreed } } });
      }

      function sendNewAddresses(): void {
        try {
          const now = dataAddresses(config);
          if (!isDeepStrictEqual(now, offered))
            stream.send({ body: { $case: "dataAddresses", dataAddresses: (offered = now) } });
        } catch {
          // The interface that pairing.data names has gone, and may come back.
        }
      }

      function answerTrial(dpu: Dpu): void {
        const { port } = dpu;
        if (!wanted || !port || port.link.kind === "local") return;
        const rdma = wanted === "retryRdma";
        if (rdma && (port.link.kind !== "tcp" || preferenceFor(config.pairing.link).link !== "auto")) return;
        const unused = (): boolean => !core.hasRanksAt(port) && !PoolPort.isBusy(port.link);
        if (!unused() || performance.now() - triedAt < TRIAL_GAP_MS) return;
        triedAt = performance.now();
        wanted = undefined;
        const trialToken = admissions.issue(rdma ? "rdma" : port.link.kind, (link) => dpu.runTrial(link, port, unused));
        stream.send({ body: { $case: "trialToken", trialToken } });
      }

      return {
        message({ body }) {
          heartbeat.heard();
          if (body?.$case === "retryRdma" || body?.$case === "move") {
            wanted = body.$case;
            return current && answerTrial(current.dpu);
          }
          if (body?.$case === "echo") return echoes.answered();
          if (body?.$case !== "hello") return body && current?.dpu.heard(body.heartbeat);
          try {
            welcome(body.hello);
            forwardDenyList();
            self.tls.on("clusterDenyList", forwardDenyList);
          } catch (error) {
            if (body.hello.status) refused.add(body.hello.status, address, messageOf(error));
            throw error;
          }
        },
        closed(error) {
          heartbeat.stop();
          self.tls.off("clusterDenyList", forwardDenyList);
          current?.dpu.unregister(current.registration, error ? messageOf(error) : "the DPU hung up");
        },
      };
    }),
  };
}
