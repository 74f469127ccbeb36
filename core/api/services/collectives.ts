// offramp.v1.Collectives.
import type { Server } from "@grpc/grpc-js";
import { AllocateRequest, CollectivesService, LeaveRequest } from "../../../common/api.js";
import { Leases } from "../../sessions/leases/leases.js";
import type { SessionServices } from "../../sessions/session.js";
import { callHandler, callStreamHandler } from "./unary-calls.js";
import type { Callers } from "../server/callers.js";
import { sessionHandler } from "./grpc-session.js";
import { unary } from "../server/handlers.js";
import { decodeRequest } from "../server/requests.js";

/** The handlers decode for themselves; see requests.ts. */
const UNDECODED = Object.fromEntries(
  Object.entries(CollectivesService).map(([name, method]) => [
    name,
    { ...method, requestDeserialize: (bytes: Buffer) => bytes },
  ]),
);

export function addCollectivesService(server: Server, services: SessionServices, callers: Callers): void {
  const leases = new Leases(services);
  server.addService(UNDECODED, {
    session: sessionHandler(services, callers),
    call: callHandler(leases, callers),
    callStream: callStreamHandler(leases, callers),
    allocate: unary<Buffer, object>(async (rpc) => {
      const [caller, request] = [callers.user(rpc), decodeRequest(AllocateRequest, "AllocateRequest", rpc.request)];
      const lease = leases.enter(caller, request);
      try {
        return { path: await lease.session.allocateFile(request.length, caller.uid) };
      } finally {
        lease.exit();
      }
    }),
    leave: unary<Buffer, object>(async (rpc) => {
      await leases.leave(callers.user(rpc), decodeRequest(LeaveRequest, "LeaveRequest", rpc.request));
      return {};
    }),
  });
}
