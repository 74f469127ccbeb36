// The fence of one stripe, whose host reads its branch only when the test lets it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Report } from "../../../core/engine/stripes/messages.js";
import { Stripe } from "../../../core/engine/stripes/stripe.js";
import { LocalLink } from "../../../core/links/local-link.js";
import { TcpLink } from "../../../core/links/tcp-link.js";
import { Region } from "../../../core/memory/region.js";
import { takeDescriptor } from "../../../core/native/system.js";
import { layoutOf } from "../../../core/schedules/layout.js";
import { Collective, DataType, ErrorCode } from "../../../proto/api.js";
import { Signature } from "../../../proto/internal.js";
import { connection, linkPair, listen } from "../links/support.js";

const CHUNK = 64;
const BYTES = 4 * CHUNK;

/** A lone rank broadcasts sevens to itself. Stripe 1 has the second half, and soon has written it all to its socket. */
async function writtenButUnread(stopped = false) {
  const [fd, socket] = await connection();
  const [trunk] = LocalLink.pair();
  const region = Region.createPrivate(BYTES);
  const reports: Report[] = [];
  const stripe = new Stripe(1, (report) => reports.push(report));
  const far = takeDescriptor(socket);
  onTestFinished(() => void (stripe.obey({ order: "exit" }), trunk.close("the test is over"), region.release()));

  const tuning = { chunkBytes: CHUNK, window: 1, eagerBytes: 0 };
  const terms = { engine: 0, bootIds: ["dpu"], layout: layoutOf([0]), tuning, stripes: 2 };
  const input = { kind: "inline", bytes: new Uint8Array(BYTES).fill(7) } as const;
  const output = { kind: "remote", home: 1, span: trunk.grant({ region, offset: 0, length: BYTES }) } as const;
  const signature = Signature.create({ collective: Collective.BROADCAST, type: DataType.U8, count: BYTES });
  const ranks = new Map([[0, { inPlace: false, sends: [], receives: [], input, output }]]);
  stripe.obey({ order: "open", group: "g", terms });
  stripe.obey({ order: "link", end: 1, kind: "tcp", fd, ours: false });
  stripe.obey({ order: "run", group: "g", task: { flow: 0, signature, ranks } });
  if (stopped) stripe.obey({ order: "stop", group: "g", from: 0 });
  const bytes = () => region.view(0, BYTES);
  return {
    stripe,
    reports,
    bytes,
    kinds: () => reports.map(({ report }) => report),
    read: () => new TcpLink(far, trunk),
  };
}

test.each(["finishes", "is stopped"])("a stripe that %s is done only once the host has its writes", async (how) => {
  const { bytes, kinds, read } = await writtenButUnread(how === "is stopped");
  await sleep(100);
  expect(kinds()).toEqual(["uses"]);
  read();
  await vi.waitFor(() => expect(kinds()).toEqual(["uses", "done"]), 30_000);
  const written = (how === "finishes" ? 2 : 1) * CHUNK;
  expect([bytes().indexOf(7), bytes().lastIndexOf(7) + 1]).toEqual([BYTES / 2, BYTES / 2 + written]);
});

test("a stripe that loses its branch says that writes may yet land", async () => {
  const { stripe, reports, kinds, read } = await writtenButUnread();
  stripe.obey({ order: "unlink", end: 1, reason: "silence" });
  expect(kinds()).toEqual(["uses", "lost", "done"]);
  expect(reports[1]).toMatchObject({ unfenced: true });
  read();
});

test("a trunk closes its branches before it reports its own closing", async () => {
  const [trunk, other] = await linkPair("tcp");
  const [fd, socket] = await connection();
  const branch = new TcpLink(fd, trunk);
  const { closed } = listen(trunk);
  other.close("the test says so");
  expect(await closed.then(({ fenced }) => [fenced, branch.closure?.fenced])).toEqual([true, true]);
  socket.destroy();
});

test("a stripe whose mapped buffer is withdrawn in mid-call blames its rank", async () => {
  const region = Region.createPrivate(64 * BYTES);
  const reports: Report[] = [];
  const stripe = new Stripe(1, (report) => reports.push(report));
  onTestFinished(() => void (stripe.obey({ order: "exit" }), region.release()));
  const tuning = { chunkBytes: CHUNK, window: 1, eagerBytes: 0 };
  const terms = { engine: 0, bootIds: ["dpu"], layout: layoutOf([0]), tuning, stripes: 2 };
  const input = { kind: "inline", bytes: new Uint8Array(region.length) } as const;
  const output = { kind: "mapped", mapping: region.mapping, regionBytes: region.length, offset: 0 } as const;
  const signature = Signature.create({ collective: Collective.BROADCAST, type: DataType.U8, count: region.length });
  const ranks = new Map([[0, { inPlace: false, sends: [], receives: [], input, output }]]);
  stripe.obey({ order: "open", group: "g", terms });
  stripe.obey({ order: "run", group: "g", task: { flow: 0, signature, ranks } });
  stripe.obey({ order: "unmap", mapping: region.mapping });
  const fault = { report: "fault", error: { code: ErrorCode.PEER_LOST, ranks: [0] } };
  await vi.waitFor(() => expect(reports).toMatchObject([fault, { report: "done" }]), 30_000);
});
