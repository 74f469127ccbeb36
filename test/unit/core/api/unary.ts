// Ranks that use Collectives.Call, as a generated client would.
import { Metadata, status, type Client } from "@grpc/grpc-js";
import type { Lab } from "../../../../cli/lab/lab.js";
import {
  AllocateRequest,
  CallRequest,
  CallStreamRequest,
  Collective,
  CollectivesService,
  LeaveRequest,
} from "../../../../common/api.js";
import { fromStatus } from "../../../../common/grpc/grpc.js";
import { hostSockets, uniqueName } from "../../../support/cluster.js";
import { localChannel } from "./raw.js";

/** A response with the status "OK", or else the status, and what its trailer says. */
export type Answer = { status: string; message?: string; ranks?: readonly number[] } & Record<string, any>;

const failureOf = (error: any): Answer => ({
  status: status[error.code],
  message: error.details,
  ranks: fromStatus(error, "it").ranks,
});

/** A deadline that only the agent keeps. On a busy machine, the client's own timer could beat the agent's answer. */
export const within = (ms: number) => ({ metadata: Metadata.fromHttp2Headers({ "grpc-timeout": `${ms}m` }) });

export class UnaryRank {
  constructor(
    readonly channel: Client,
    readonly terms: object,
  ) {}

  call = (request: object, options = {}) => this.ask("call", CallRequest, request, options);
  allocate = (length: number) => this.ask("allocate", AllocateRequest, { length });
  leave = () => this.ask("leave", LeaveRequest, {});

  /** Sends the pieces, and gathers the result's in `data`. */
  stream(request: object, pieces: Uint8Array[], length = pieces.reduce((sum, piece) => sum + piece.length, 0)) {
    const { path, requestSerialize, responseDeserialize } = CollectivesService.callStream;
    const rpc = this.channel.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
    rpc.write(CallStreamRequest.fromPartial({ call: { ...this.terms, ...request }, length, data: pieces[0] }));
    for (const data of pieces.slice(1)) rpc.write(CallStreamRequest.fromPartial({ data }));
    rpc.end();
    const gathered = rpc.toArray().then(
      (responses): Answer => ({
        status: "OK",
        ...responses[0].result,
        data: Buffer.concat(responses.map(({ data }) => data)),
      }),
      failureOf,
    );
    return Object.assign(gathered, { cancel: () => rpc.cancel() });
  }

  private ask(name: string, type: any, request: object, { metadata = new Metadata(), ...options }: any = {}) {
    const { path, requestSerialize, responseDeserialize } = CollectivesService[name];
    const message = type.fromPartial({ ...this.terms, ...request });
    let rpc: { cancel(): void };
    const answer = new Promise<Answer>((resolve) => {
      rpc = this.channel.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        message,
        metadata,
        options,
        (error, response: any) => resolve(error ? failureOf(error) : { status: "OK", ...response }),
      );
    });
    return Object.assign(answer, { cancel: () => rpc.cancel() });
  }
}

/** Of a new group, dealt round robin. Their calls are allreduces unless they say otherwise. */
export function unaryRanks(lab: Lab, size: number, more = {}): UnaryRank[] {
  const terms = { group: uniqueName(), size, rendezvous: lab.rendezvous, collective: Collective.ALLREDUCE, ...more };
  return hostSockets(lab, size).map((socket, rank) => new UnaryRank(localChannel(socket), { ...terms, rank }));
}
