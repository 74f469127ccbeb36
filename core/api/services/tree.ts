// A child's end of one edge of a job's tree.
import { Side } from "../../../common/api.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { Heartbeat } from "../../../common/grpc/heartbeat.js";
import type { TreeServer } from "../../../common/agents/internal.js";
import { negotiate } from "../../groups/protocol.js";
import type { Branch } from "../../jobs/subtree.js";
import type { Jobs } from "../../jobs/jobs.js";
import { checkSignal } from "../../jobs/request.js";
import type { Site } from "../../jobs/site.js";
import type { Callers } from "../server/callers.js";
import { checkClaim } from "./cluster.js";
import { duplex } from "../server/handlers.js";

export function treeService(jobs: Jobs, callers: Callers, { self, config }: Site): TreeServer {
  return {
    branch: duplex((stream) => {
      const caller = callers.agent(stream.call);
      let branch: Branch | undefined;
      const heartbeat = new Heartbeat(
        config.silence_seconds,
        () => stream.send({}),
        () => stream.close(new OfframpError("UNAVAILABLE", "its parent in the job's tree fell silent")),
      );
      stream.expectOpening(config.silence_seconds, () => branch !== undefined);
      return {
        message({ body }) {
          heartbeat.heard();
          if (!body) return;
          if (body.$case === "signal") checkSignal(body.signal);
          if (branch) return branch.order(body);
          if (body.$case !== "open" || !body.open.job || !body.open.own) throw invalid("expected a job's opening");
          negotiate([self(), checkClaim(body.open.caller, caller)]);
          // What a DPU says of a job's origin counts for nothing.
          const fromDpu = body.open.fromDpu || caller.side === Side.DPU;
          branch = jobs.graft({ ...body.open, fromDpu }, (report) => stream.send({ body: report }));
          void branch.done.then(() => stream.close());
        },
        closed() {
          heartbeat.stop();
          branch?.abandon();
        },
      };
    }),
  };
}
