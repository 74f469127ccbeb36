import { userInfo } from "node:os";
import type { GetStatusResponse, Measurement, NodeServer, PingRequest } from "../../proto/api.js";
import type { Groups } from "../groups/groups.js";
import { answerEcho } from "../links/measure.js";
import { processLimits } from "../platform/process-limits.js";
import type { Accounts } from "../sessions/accounts.js";
import { denied, type Callers } from "./callers.js";
import { unary } from "./handlers.js";
import { listShares, type PoolSites } from "./pool-choice.js";

interface Parts {
  readonly callers: Callers;
  readonly groups: Groups;
  readonly accounts: Accounts;
  readonly pools: () => PoolSites;
  readonly ping: (request: PingRequest) => Promise<Measurement>;
  readonly status: () => GetStatusResponse;
  readonly setDraining: (draining: boolean) => void;
}

function ownUser(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid:${process.getuid!()}`;
  }
}

export function nodeService({ callers, groups, accounts, pools, ping, status, setDraining }: Parts): NodeServer {
  const operators = ["root", ownUser()];
  return {
    getStatus: unary((call) => {
      callers.of(call);
      return status();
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

    drain: unary((call) => {
      if (!operators.includes(callers.user(call).user))
        throw denied("only root, or the agent's own user, may drain it");
      setDraining(!call.request.resume);
      return {};
    }),
  };
}
