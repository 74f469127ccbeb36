// Both ends of rdma links in the guest's process, each on a data plane of its own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { Admissions, dialLink } from "../../../../../dist/core/links/admission.js";
import { takeDescriptor } from "../../../../../dist/core/native/system.js";
import { SecondaryDialler, SecondaryListener } from "../../../../../dist/core/links/secondary-connections.js";
import { Region } from "../../../../../dist/core/memory/region.js";
import { Copy } from "../../../../../dist/core/plane/copy.js";
import { Plane } from "../../../../../dist/core/plane/plane.js";
import { MiB, eventually, run } from "./support.js";

export const IP = "10.9.0.1";
const SILENCE_SECONDS = 6;
export const PACE = { chunkBytes: 32 * 1024, window: 4, stripes: 1 };

/** A plane lives as long as its process, so tests share these unless they need other settings. */
let shared;
export const twoPlanes = (stagingBytes = 256 * MiB, trafficClass = undefined) =>
  [0, 1].map(() => new Plane(stagingBytes, 3, trafficClass, SILENCE_SECONDS));
export const sharedPlanes = () => (shared ??= twoPlanes());

export async function serve(host, accept) {
  const server = createServer(accept).listen(0, host);
  await once(server.unref(), "listening");
  return server.address().port;
}

export async function listener(plane, host) {
  const admissions = new Admissions(plane);
  return { admissions, dataPort: await serve(host, (socket) => admissions.accept(takeDescriptor(socket))) };
}

const links = [];
export function listen(link) {
  links.push(link);
  link.frames = [];
  link.ended = new Promise((closed) => {
    link.handler = { frame: ({ group }) => (link.frames.push(group), link.onFrame?.(group)), closed };
  });
  link.plane.driven.route(`peer${link.id}`, link.id, true);
  return link;
}

/** The end that dialled, then the end that listened. `via` may put something between their sockets. */
export async function pair({ ip = IP, listenOn = ip, planes = sharedPlanes(), via = (port) => port, admitted } = {}) {
  const entrance = await listener(planes[1], listenOn);
  const ends = [];
  const token = entrance.admissions.issue("rdma", (link) => {
    ends[1] = listen(link);
    link.secondaries = new SecondaryListener(link, entrance, false);
    admitted?.(link);
  });
  await dialLink(planes[0], "rdma", { to: { host: ip, port: await via(entrance.dataPort) }, token }, (link) => {
    ends[0] = listen(link);
    link.secondaries = new SecondaryDialler(link, ip);
  });
  return ends;
}

const regions = [];
export function memory(length, bytes) {
  const region = Region.createShared(length);
  regions.push(region);
  if (bytes) region.view(0, length).set(bytes);
  return { region, offset: 0, length };
}

/** Resolves with "done", or with the cause of its failure. The promise has the `copy`, and later its `fault`. */
export function start({ plane }, from, to, pace = PACE) {
  let copy;
  const outcome = new Promise((resolve) => {
    const done = (fault) => resolve((outcome.fault = fault)?.cause ?? "done");
    copy = new Copy(plane, from, to, pace, { done });
  });
  outcome.copy = copy;
  copy.start();
  return outcome;
}

export const read = (link, local, remote, pace) => start(link, link.reach(remote), local, pace);
export const write = (link, local, remote, pace) => start(link, local, link.reach(remote), pace);

const flowOf = (link, { group = 1, flow }) => ({ peer: `peer${link.id}`, owner: 0, key: group, flow });
export const send = (link, local, label, pace) => start(link, local, flowOf(link, label), pace);
export const receive = (link, local, label, pace) => start(link, flowOf(link, label), local, pace);

export async function leavesNothing() {
  for (const link of links.splice(0)) link.close("the test is over");
  for (const region of regions.splice(0)) region.release();
  // Other threads close their own connections.
  await eventually(() =>
    assert.match(run("rdma", "resource"), / pd 1 cq 1 qp 1 cm_id 0 mr 0 /, "more is left than the kernel's own"),
  );
}
