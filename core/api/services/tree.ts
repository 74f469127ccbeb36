// The Tree service: the child's end of a connection in a job's launch tree.
import { Side } from "../../../common/api.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { Heartbeat } from "../../../common/grpc/heartbeat.js";
import type { TreeServer } from "../../../common/agents/internal.js";
import { negotiate } from "../../groups/protocol.js";
import type { Subtree } from "../../jobs/subtree.js";
import type { Jobs } from "../../jobs/jobs.js";
import { checkSignal } from "../../jobs/request.js";
import type { JobContext } from "../../jobs/context.js";
import type { Callers } from "../server/callers.js";
import { checkAgentIdentity } from "./cluster.js";
import { duplex } from "../server/handlers.js";

export function treeService(jobs: Jobs, callers: Callers, { self, config }: JobContext): TreeServer {
  return {
    subtree: duplex((stream) => {
      const caller = callers.agent(stream.call);
      let subtree: Subtree | undefined;
      const heartbeat = new Heartbeat(
        config.silence_seconds,
        () => stream.send({}),
        () => stream.close(new OfframpError("UNAVAILABLE", "its parent in the job's tree fell silent")),
      );
      stream.expectOpening(config.silence_seconds, () => subtree !== undefined);
      return {
        message({ body }) {
          heartbeat.heard();
          if (!body) return;
          if (body.$case === "signal") checkSignal(body.signal);
          if (subtree) return subtree.order(body);
          if (body.$case !== "open" || !body.open.job || !body.open.own) throw invalid("expected a job's opening");
          negotiate([self(), checkAgentIdentity(body.open.caller, caller)]);
          // A request that comes from a DPU is always marked so, whatever the DPU itself reports.
          const fromDpu = body.open.fromDpu || caller.side === Side.DPU;
          subtree = jobs.openSubtreeForParent({ ...body.open, fromDpu }, (report) => stream.send({ body: report }));
          void subtree.done.then(() => stream.close());
        },
        closed() {
          heartbeat.stop();
          subtree?.abandon();
        },
      };
    }),
  };
}
