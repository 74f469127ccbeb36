// Real engines and ranks, all in this process.
import { pino } from "pino";
import { Engine } from "../../../../core/engine/engine.js";
import { EnginePort } from "../../../../core/groups/engine-port.js";
import { LocalGroup } from "../../../../core/groups/local-group.js";
import { Totals } from "../../../../core/groups/recorder.js";
import { Admissions } from "../../../../core/links/admission.js";
import { Fabric } from "../../../../core/links/fabric.js";
import { Link } from "../../../../core/links/link.js";
import { Region } from "../../../../core/memory/region.js";
import { CallRecord, Collective } from "../../../../common/api.js";
import { Agent, Signature, Submit, Table, type Complete } from "../../../../common/agents/internal.js";
import { newPlane } from "../links/support.js";

/** Of the allreduce that a member makes. */
export const SIGNATURE = Signature.create({ collective: Collective.ALLREDUCE, type: 3, op: 1, count: 9000 });
export const BYTES = 4 * SIGNATURE.count;

export function engineNamed(bootId: string, workers = 1) {
  const plane = newPlane(workers);
  const listener = { admissions: new Admissions(plane), dataPort: 0 };
  // An empty token means "wait to be dialled", so the fabric dials nobody.
  const fabric = new Fabric(bootId, listener, async () => ({ token: new Uint8Array(), dataPort: 0 }));
  const engine = new Engine(bootId, fabric, plane, pino({ level: "silent" }), () =>
    Promise.reject(new Error("no such agent")),
  );
  const [near, far] = Link.pair(plane);
  engine.serve(far);
  const agent = Agent.create({ bootId, workers, address: "127.0.0.1:1" });
  return { agent, plane, fabric, engine, port: new EnginePort(near, () => agent) };
}

let groups = 0;
export const newGroupId = () => `group ${groups++}`;

export const tableOf = (...agents: Agent[]) =>
  Table.create({
    id: newGroupId(),
    agents,
    locations: agents.map((_, index) => ({ home: index, engine: index })),
    locationIndexes: [...agents.keys()],
    tuning: { chunkBytes: 4096, window: 2, eagerBytes: 32768 },
  });

export function memberOf(table: Table, rank: number, port: EnginePort) {
  const terms = { user: "", pid: 0, job: "", name: "", timeoutMs: 60_000, reproducible: false, compact: true };
  const group = new LocalGroup(table, new Totals(), { failed() {}, unavailable() {}, emptied() {} });
  const membership = group.add({ terms, rank, port });
  const region = Region.createPrivate(BYTES);
  const span = port.link.grant({ region, offset: 0, length: BYTES });
  const call = (collective: Collective, small = false) =>
    new Promise<Complete>((answer) => {
      const submit = Submit.create({
        args: { rank, signature: { ...SIGNATURE, collective, count: small ? 4 : SIGNATURE.count } },
        input: small ? { $case: "inputData", inputData: Buffer.alloc(16) } : { $case: "inputSpan", inputSpan: span },
        output: small ? { $case: "outputLength", outputLength: 16 } : { $case: "outputSpan", outputSpan: span },
        timeoutMs: 60_000,
        peer: 1,
      });
      membership.submit(submit, CallRecord.create({ collective }), answer);
    });
  const { buffer, byteOffset } = region.view(0, BYTES);
  return {
    membership,
    attach: () => group.attach([membership]),
    region,
    call,
    data: new Int32Array(buffer, byteOffset, SIGNATURE.count),
  };
}
