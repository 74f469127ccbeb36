import { OfframpError } from "../../common/errors.js";
import { toJson } from "../../common/grpc/json.js";
import { getStatus, listGroups } from "../agent-status.js";
import { formatAgents } from "./agents.js";
import { formatGroups, mergeGroups } from "./groups.js";
import { askAll, findTargets, reportSilent, type NoAnswer, type TargetOptions } from "./targets.js";

const errorsOf = (silent: NoAnswer[]): string[] => silent.map(({ error }) => error);

/** Shows what the agents that answer say, and fails if one does not. */
export async function showStatus(options: TargetOptions & { groups?: boolean; json?: boolean }): Promise<void> {
  const { text, silent } = await (options.groups ? askGroups : askAgents)(options);
  if (text) console.log(text);
  reportSilent(silent);
}

async function askAgents(options: TargetOptions & { json?: boolean }) {
  const { answers: agents, silent } = await askAll(findTargets(options), getStatus);
  return { text: options.json ? toJson({ agents, errors: errorsOf(silent) }) : formatAgents(agents), silent };
}

async function askGroups(options: TargetOptions & { json?: boolean }) {
  let refusal: OfframpError | undefined;
  // A host reports its DPUs too, but programs on a DPU are known only there.
  const { answers, silent } = await askAll(findTargets(options, { dpus: true }), (target) =>
    listGroups(target).catch((error: OfframpError) => {
      if (error.code === "PERMISSION_DENIED") refusal = error;
      throw error;
    }),
  );
  if (refusal && answers.length === 0) {
    const remedy = "name a user's with --tls. The one from `offramp certs user root` sees every group";
    throw new OfframpError(refusal.code, `${refusal.message}; ${remedy}`);
  }
  const groups = mergeGroups(answers.flatMap((answer) => answer.groups));
  const none = silent.length > 0 ? "" : "No groups.";
  return { text: options.json ? toJson({ groups, errors: errorsOf(silent) }) : formatGroups(groups) || none, silent };
}
