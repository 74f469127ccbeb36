// Two engines' fabrics, which ask each other for admission directly and then dial on loopback.
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Admissions } from "../../../../core/links/admission.js";
import { takeDescriptor } from "../../../../core/native/system.js";
import { ASK_AGAIN_MS, Fabric } from "../../../../core/links/fabric.js";
import type { Peer } from "../../../../core/links/peer.js";
import { Link } from "../../../../core/links/link.js";
import { Region } from "../../../../core/memory/region.js";
import { Agent } from "../../../../common/agents/internal.js";
import { marker, newPlane } from "./support.js";

async function twoFabrics() {
  const start = async (bootId: string, other: number) => {
    const admissions = new Admissions(newPlane());
    const server = createServer((socket) => admissions.accept(takeDescriptor(socket))).listen(0, "127.0.0.1");
    await once(server, "listening");
    const agent = Agent.create({ bootId, address: "127.0.0.1:1" });
    const fabric: Fabric = new Fabric(bootId, { admissions, dataPort: 0 }, async (_, preference) => {
      await Promise.resolve();
      return { ...sides[other].fabric.admit(agent, preference), dataPort: sides[other].port };
    });
    const frames: string[] = [];
    fabric.handler = { frame: (_, { group }) => frames.push(group), lost() {}, canCloseIdle: () => true };
    onTestFinished(() => void (fabric.close("the test is over"), server.close()));
    return { agent, fabric, frames, port: (server.address() as AddressInfo).port };
  };
  const sides: { agent: Agent; fabric: Fabric; frames: string[]; port: number }[] = [];
  sides.push(await start("a", 1), await start("b", 0));
  return sides;
}

const REFUSAL = { token: new Uint8Array(), link: "tcp", whyNotRdma: "" };
const linkOf = (peer: Peer) => new Promise((settled) => peer.whenSettled(settled));

test("engines that dial each other at once share one link, and keep the order of early frames", async () => {
  const [a, b] = await twoFabrics();
  const peers = [a.fabric.peer(b.agent), b.fabric.peer(a.agent)];
  for (const peer of peers) for (const name of ["1", "2"]) peer.send(marker(name));
  await vi.waitFor(() => expect([...a.frames, ...b.frames]).toEqual(["1", "2", "1", "2"]), { timeout: 30_000 });
  expect(peers.map(({ lost }) => lost)).toEqual([false, false]);
});

test("after a partition, an engine gets through once the other has given up the old link too", async () => {
  const [a, b] = await twoFabrics();
  const stale = b.fabric.peer(a.agent);
  // Before it can ask to dial.
  vi.spyOn(a.fabric, "admit").mockReturnValueOnce(REFUSAL);
  stale.connect(Link.pair(newPlane())[0]);
  const admit = vi.spyOn(b.fabric, "admit");
  const peer = a.fabric.peer(b.agent);
  await vi.waitFor(() => expect(admit).toHaveReturnedWith(REFUSAL), { timeout: 30_000 });
  stale.lose("it has been silent");
  expect(await linkOf(peer)).toBeDefined();
});

/** Two fabrics with a link, on which they have been silent for that many sweeps. After four, a side asks to close it. */
async function idleFor(sweepsOfA: number, sweepsOfB: number, prepare: (peer: Peer) => void = () => {}) {
  const [a, b] = await twoFabrics();
  const peers = [a.fabric.peer(b.agent), b.fabric.peer(a.agent)];
  await Promise.all(peers.map(linkOf));
  prepare(peers[1]);
  for (let sweep = 0; sweep < sweepsOfB; sweep++) b.fabric.sweep();
  for (let sweep = 0; sweep < sweepsOfA; sweep++) a.fabric.sweep();
  return { a, b, peers };
}

test.each([2, 4])(
  "an idle link closes without a loss, and frames sent meanwhile take a new one (%i)",
  async (sweeps) => {
    const { a, b, peers } = await idleFor(4, sweeps);
    for (const name of ["1", "2"]) peers[0].send(marker(name));
    await vi.waitFor(() => expect(b.frames).toEqual(["1", "2"]), { timeout: 30_000 });
    expect(peers).toMatchObject(peers.map(() => ({ closedIdle: true, lost: false, link: undefined })));
    expect(a.fabric.peer(b.agent)).not.toBe(peers[0]);
  },
);

test.each(["a recent frame", "a grant"])(
  "a link stays open if the other side still needs it, after %s",
  async (cause) => {
    const region = Region.createPrivate(1);
    const grant = (peer: Peer) => void (cause === "a grant" && peer.link!.grant({ region, offset: 0, length: 1 }));
    const { b, peers } = await idleFor(4, 3, grant);
    if (cause !== "a grant") peers[1].send(marker("crossing"));
    peers[0].send(marker("held"));
    await vi.waitFor(() => expect(b.frames).toEqual(["held"]), { timeout: 30_000 });
    expect(peers.map(({ closedIdle, lost }) => closedIdle || lost)).toEqual([false, false]);
    region.release();
  },
);

test.each([true, false])(
  "a link to a former address closes at once, if no group has both engines (%s)",
  async (sharesNoGroup) => {
    const { a, b, peers } = await idleFor(0, 0);
    a.fabric.handler.sharesNoGroup = () => true;
    b.fabric.handler.sharesNoGroup = () => sharesNoGroup;
    a.fabric.sweep();
    expect(peers[0].idleCloser!.paused).toBe(false);
    expect(a.fabric.peer({ ...b.agent, address: "127.0.0.1:2" })).toBe(peers[0]);
    a.fabric.sweep();
    peers[0].send(marker("held"));
    await vi.waitFor(() => expect(b.frames).toEqual(["held"]), { timeout: 30_000 });
    expect(peers).toMatchObject(peers.map(() => ({ closedIdle: sharesNoGroup, lost: false })));
  },
);

test("a frame that crosses a CloseIdle does not turn the close into a loss", async () => {
  const { a, b, peers } = await idleFor(4, 0);
  peers[1].send(marker("crossing"));
  for (let sweep = 0; sweep < 2; sweep++) b.fabric.sweep();
  await vi.waitFor(() => expect(peers[0].link).toBeUndefined(), { timeout: 30_000 });
  expect(a.frames).toEqual(["crossing"]);
  expect(peers).toMatchObject(peers.map(() => ({ closedIdle: true, lost: false })));
});

test("an engine that was refused does not ask again once the other's link has come and gone", async () => {
  const [a, b] = await twoFabrics();
  const admit = vi.spyOn(a.fabric, "admit");
  const peers = [a.fabric.peer(b.agent), b.fabric.peer(a.agent)];
  await Promise.all(peers.map(linkOf));
  expect(admit).toHaveReturnedWith(REFUSAL);
  for (let sweep = 0; sweep < 4; sweep++) for (const { fabric } of [a, b]) fabric.sweep();
  await vi.waitFor(() => expect(peers.map(({ closedIdle }) => closedIdle)).toEqual([true, true]), { timeout: 30_000 });
  await sleep(ASK_AGAIN_MS + 100);
  expect(admit).toHaveBeenCalledOnce();
});
