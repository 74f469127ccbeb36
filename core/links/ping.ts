// Pings on a link. One side grants a span, and the other reads or writes it, as an engine does with a rank's buffer.
import type { Measurement } from "../../common/api.js";
import { OfframpError, fromFailure, messageOf, toFailure } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { Pong, type Ping, type Span } from "../../common/agents/internal.js";
import { Region } from "../memory/region.js";
import { system } from "../native/system.js";
import { copy } from "../plane/copy.js";
import { dial } from "../platform/network/dial.js";
import type { Link } from "./link.js";
import { PING_MS, measure, repeat, withTimeout, type Route } from "./measure.js";

/** Enough in flight to keep a link busy. */
const SPAN_BYTES = 256 * 1024;
const WINDOW = 4;
/** Leaves the other engine time to say why it could not connect. */
const FABRIC_MS = 2 * PING_MS;

const waiting = new Map<number, { link: Link; answered(pong: Pong): void }>();
let lastId = 0;

/** How a brief ping's error starts when an empty message has been answered, and a transfer has not. */
export const ONLY_SMALL_PASS = "small messages pass, but large ones do not";

async function ask(link: Link, request: Omit<Ping, "id">, timeoutMs = PING_MS): Promise<Pong> {
  if (link.closure) throw new OfframpError("UNAVAILABLE", `the link is down: ${link.closure.reason}`);
  const id = (lastId = (lastId % 0xffff_ffff) + 1);
  const answer = new Promise<Pong>((answered) => waiting.set(id, { link, answered }));
  link.send({ group: "", body: { $case: "ping", ping: { id, ...request } } });
  const pong = await withTimeout(timeoutMs, answer).finally(() => waiting.delete(id));
  if (pong.error) throw fromFailure(pong.error);
  return pong;
}

export async function measureLink(link: Link, brief = false): Promise<Measurement> {
  const region = Region.createShared(SPAN_BYTES);
  try {
    const span = link.grant({ region, offset: 0, length: SPAN_BYTES });
    const tasks = { out: { $case: "read", read: span }, back: { $case: "write", write: span } } as const;
    return await (brief ? tryOnce : measure)({
      roundTrip: () => ask(link, {}),
      stream: async (direction) => (await ask(link, { task: tasks[direction], brief })).bytes,
    });
  } finally {
    region.release();
  }
}

async function tryOnce(route: Route): Promise<Measurement> {
  const start = performance.now();
  await route.roundTrip();
  const roundTripMs = performance.now() - start;
  try {
    await route.stream("out");
    await route.stream("back");
  } catch (cause) {
    throw new OfframpError("UNAVAILABLE", `${ONLY_SMALL_PASS}: ${messageOf(cause)}`, { cause });
  }
  return { roundTripMs, outBytesPerSecond: 0, backBytesPerSecond: 0 };
}

/** Has the engine at the other end of `link` measure its own link to the agent at `address`. */
export async function measureBeyond(link: Link, address: string, brief?: boolean): Promise<Measurement> {
  return (await ask(link, { task: { $case: "fabric", fabric: address }, brief }, FABRIC_MS)).measurement!;
}

export function takePong(link: Link, pong: Pong): void {
  const asker = waiting.get(pong.id);
  if (asker?.link === link) asker.answered(pong);
}

/** Lets a link carry pings and nothing else, for no longer than a ping may last. */
export function keepForPing(link: Link): void {
  const expiry = setTimeout(() => link.close("its ping is over"), FABRIC_MS).unref();
  link.handler = {
    frame({ body }) {
      if (body?.$case === "ping") answerPing(link, body.ping);
      else if (body?.$case === "pong") takePong(link, body.pong);
      else throw new Error("expected a ping");
    },
    closed: () => clearTimeout(expiry),
  };
}

/** `linkTo` opens a link that no group uses. It is given only for pings from a home agent. */
export function answerPing(link: Link, { id, task, brief }: Ping, linkTo?: (address: string) => Promise<Link>): void {
  const perform = async (): Promise<Partial<Pong>> => {
    if (task?.$case === "read") return { bytes: await move(link, "read", task.read, brief) };
    if (task?.$case === "write") return { bytes: await move(link, "write", task.write, brief) };
    if (!task) return {};
    if (!linkTo) throw new OfframpError("PERMISSION_DENIED", "only its own host may ask an engine to ping another");
    // Use a separate link. If a switch drops large packets, the transfer stalls and would block a job's messages.
    const linking = linkTo(task.fabric);
    const far = await (brief ? linking.catch((error) => explainSilence(task.fabric, error)) : linking);
    return { measurement: await measureLink(far, brief).finally(() => far.close("its ping is over")) };
  };
  void perform()
    .catch((error) => ({ error: toFailure(error) }))
    .then(
      (outcome) =>
        link.closure ?? link.send({ group: "", body: { $case: "pong", pong: Pong.create({ id, ...outcome }) } }),
    );
}

/** With mismatched MTUs even a TLS handshake can be lost, while a bare TCP connection still opens. Test for that. */
async function explainSilence(address: string, cause: unknown): Promise<never> {
  if (!messageOf(cause).endsWith("no answer in time")) throw cause;
  const fd = await dial(parseAddress(address, "address")).catch(() => undefined);
  if (fd === undefined) throw cause;
  system().close(fd);
  throw new OfframpError("UNAVAILABLE", `${ONLY_SMALL_PASS}: ${messageOf(cause)}`, { cause });
}

async function move(link: Link, verb: "read" | "write", remote: Span, once = false): Promise<number> {
  if (remote.length !== SPAN_BYTES) throw new OfframpError("INVALID_ARGUMENT", `a ping's span has ${SPAN_BYTES} bytes`);
  const region = Region.createPrivate(SPAN_BYTES);
  const local = { region, offset: 0, length: SPAN_BYTES };
  const [from, to] = verb === "read" ? [link.reach(remote), local] : [local, link.reach(remote)];
  const transfer = async (): Promise<void> => {
    const fault = region.released || (await copy(link.plane, from, to));
    if (fault) throw new OfframpError("UNAVAILABLE", "the ping's span is out of reach");
  };
  try {
    return await withTimeout(PING_MS, once ? transfer().then(() => SPAN_BYTES) : repeat(transfer, SPAN_BYTES, WINDOW));
  } finally {
    region.release();
  }
}
