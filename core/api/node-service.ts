import { userInfo } from "node:os";
import type { GetStatusResponse, NodeServer } from "../../proto/api.js";
import type { Groups } from "../groups/groups.js";
import { denied, type Callers } from "./callers.js";
import { unary } from "./handlers.js";

interface Parts {
  readonly callers: Callers;
  readonly groups: Groups;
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

export function nodeService({ callers, groups, status, setDraining }: Parts): NodeServer {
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

    drain: unary((call) => {
      if (!operators.includes(callers.user(call).user))
        throw denied("only root, or the agent's own user, may drain it");
      setDraining(!call.request.resume);
      return {};
    }),
  };
}
