import type { GetStatusResponse, Measurement, NodeServer, PingRequest } from "../../../common/api.js";
import type { Groups } from "../../groups/groups.js";
import { answerEcho } from "../../links/measure.js";
import { processLimits } from "../../platform/process-limits.js";
import type { Accounts } from "../../sessions/accounts.js";
import { denied, isAdmin, type Callers } from "../server/callers.js";
import { unary } from "../server/handlers.js";
import { inspector, type DpuCalls } from "./inspection.js";
import { listShares, type DpuPools } from "../pool/choice.js";

interface Parts {
  readonly callers: Callers;
  readonly groups: Groups;
  readonly accounts: Accounts;
  readonly pools: () => DpuPools;
  readonly ping: (request: PingRequest) => Promise<Measurement>;
  readonly status: () => GetStatusResponse;
  readonly setDraining: (draining: boolean) => void;
  /** On a host. */
  readonly dpus?: DpuCalls;
}

export function nodeService({ callers, groups, accounts, pools, ping, status, setDraining, dpus }: Parts): NodeServer {
  const { inspect, settled } = inspector(dpus);
  return {
    getStatus: unary(async (call) => {
      callers.of(call);
      const inspection = call.request.inspect ? await inspect() : undefined;
      return { ...status(), inspection };
    }),

    listGroups: unary(async (call) => {
      const { user } = callers.user(call);
      return { groups: await groups.records((owner) => user === "root" || owner === user) };
    }),

    listLimits: unary(async (call) => {
      const { user } = callers.user(call);
      const held = accounts.list().filter((limit) => user === "root" || limit.user === user);
      const shares = await listShares(pools(), user === "root" ? "" : user);
      return { limits: [...(await processLimits()), ...held, ...shares] };
    }),

    echo: unary((call) => {
      callers.of(call);
      return answerEcho(call.request);
    }),

    ping: unary(async (call) => {
      callers.of(call);
      return { measurement: await ping(call.request) };
    }),

    drain: unary(async (call) => {
      if (!isAdmin(callers.of(call))) {
        throw denied(
          "only root, or the agent's own user, may drain it; from another machine, show a host's certificate or the user root's",
        );
      }
      setDraining(!call.request.resume);
      if (!call.request.dpus) return {};
      await dpus?.drain(call.request.resume);
      // The caller inspects next, and must not share a reading from before the DPUs were told.
      await settled();
      return {};
    }),
  };
}
