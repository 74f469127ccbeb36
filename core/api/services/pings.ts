// Node.Ping: measures one hop that starts at this agent, or at its DPU.
import { Hop, type EchoRequest, type Measurement, type PingRequest } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import { formatAddress, parseAddress } from "../../../common/grpc/grpc.js";
import type { EnginePort } from "../../groups/engine-port.js";
import { echoRoute, measure } from "../../links/measure.js";
import { measureBeyond, measureLink } from "../../links/ping.js";

const MAX_PINGS = 4;
/** Kept small, because heartbeats queue behind these echoes on a link of a few MB/s. */
const PAIRING_ECHO_BYTES = 32 * 1024;

/** A host's pairing stream and data link to one DPU. Each method throws if its link is down. */
export interface DpuLinks {
  echo(request: EchoRequest): Promise<void>;
  pairedPort(): EnginePort;
}

export function pinger(
  ownPort: EnginePort,
  findDpu: (id: string) => DpuLinks | undefined,
): (request: PingRequest) => Promise<Measurement> {
  function ping({ hop, dpu: id, address, brief }: PingRequest): Promise<Measurement> {
    const dpu = (): DpuLinks => {
      const found = findDpu(id);
      if (found) return found;
      throw new OfframpError("NOT_FOUND", "no DPU with that id has registered here; GetStatus on a host lists them");
    };
    switch (hop) {
      case Hop.PAIRING:
        return measure(echoRoute((request) => dpu().echo(request), PAIRING_ECHO_BYTES));
      case Hop.DATA:
        return measureLink(dpu().pairedPort().link);
      case Hop.FABRIC:
        return measureBeyond(
          (id ? dpu().pairedPort() : ownPort).link,
          formatAddress(parseAddress(address, "address")),
          brief,
        );
      default:
        throw new OfframpError("INVALID_ARGUMENT", "name the hop to measure");
    }
  }

  let running = 0;
  return async (request) => {
    if (running >= MAX_PINGS) throw new OfframpError("RESOURCE_EXHAUSTED", `${MAX_PINGS} pings are running; try again`);
    running++;
    try {
      return await ping(request);
    } finally {
      running--;
    }
  };
}
