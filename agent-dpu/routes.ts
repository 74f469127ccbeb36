// Chooses which of its host's addresses a DPU dials for the data link, and which others it tries later.
import { fasterFirst } from "../core/platform/network/hardware-ports.js";
import { isContainerBridge, isIpAddress, isOob, isTmfifo, onLinkWith } from "../core/platform/network/interfaces.js";
import type { DataAddresses } from "../common/agents/internal.js";

export interface Route {
  /** `host` is the host's address, and `from` is this DPU's address on the same link. */
  readonly host: string;
  readonly from: string;
  /** 0 for a data port, 1 for oob_net and 2 for tmfifo. */
  readonly slowness: number;
}

/** A link to try alongside the current one: RDMA in place of TCP, or the same kind of link on a better port. */
export interface Trial {
  readonly route: Route;
  readonly rdma: boolean;
}

/**
 * Sorts the host's addresses, best first, by the DPU's own interface on each subnet. Among data ports, those that
 * `network.fabric` names on either side come first. The pairing link is used only if there is no other shared subnet.
 */
export function rankRoutes(addresses: DataAddresses, ownFabric: readonly string[], pairingHost: string): Route[] {
  const routesTo = (hosts: readonly string[]) =>
    hosts.flatMap((host) => {
      const local = isIpAddress(host) ? onLinkWith(host) : undefined;
      // Both sides may have a docker0, with the same address.
      if (!local || isContainerBridge(local.interface)) return [];
      const slowness = isTmfifo(local) ? 2 : Number(isOob(local.interface));
      const named = Number(addresses.onFabric.includes(host)) + Number(ownFabric.includes(local.ip));
      return { route: { host, from: local.ip, slowness }, named, hardware: local.hardware };
    });
  const near = routesTo(addresses.all);
  return (near.length > 0 ? near : routesTo([pairingHost]))
    .sort((a, b) => a.route.slowness - b.route.slowness || b.named - a.named || fasterFirst(a.hardware, b.hardware))
    .map(({ route }) => route);
}

/** The routes still to try with RDMA. Slower kinds of port are left out, as TCP on a data port beats RDMA on those. */
export function leftForRdma(routes: readonly Route[], failed: ReadonlyMap<string, unknown>): Route[] {
  const reached = routes.find(({ host }) => failed.has(host))?.slowness ?? Infinity;
  return routes.filter(({ host, slowness }) => !failed.has(host) && slowness <= reached);
}

/**
 * The trials that could beat the link to `current`, best first. `wantsRdma` means that RDMA failed and TCP is in use.
 */
export function trialsFor(routes: readonly Route[], current: string, wantsRdma: boolean): Trial[] {
  const place = routes.findIndex(({ host }) => host === current);
  const ahead = place < 0 ? routes : routes.slice(0, place);
  const forRdma = wantsRdma ? routes.filter(({ slowness }) => slowness <= (routes[place]?.slowness ?? Infinity)) : [];
  return [...forRdma.map((route) => ({ route, rdma: true })), ...ahead.map((route) => ({ route, rdma: false }))].sort(
    (a, b) => a.route.slowness - b.route.slowness,
  );
}

/** The wait after a round of trials that all failed. Each such round doubles it. */
const ROUND_GAP_MS = { first: 10_000, longest: 600_000 };

/** Runs through the trials in order. It starts again at once if the list changes, as when a port gets its address. */
export class TrialSchedule {
  private known = "";
  private left: Trial[] = [];
  private gapMs = ROUND_GAP_MS.first;
  private nextRoundAt = 0;

  /** The trial to request now, if any. The same trial is returned until `failed` is called for it. */
  due(trials: readonly Trial[], now: number): Trial | undefined {
    const key = JSON.stringify(trials);
    if (key !== this.known) this.reset();
    this.known = key;
    if (this.left.length === 0 && now >= this.nextRoundAt) this.left = [...trials];
    return this.left[0];
  }

  failed(trial: Trial, now: number): void {
    if (trial !== this.left[0]) return;
    this.left.shift();
    if (this.left.length > 0) return;
    this.gapMs = Math.min(2 * this.gapMs, ROUND_GAP_MS.longest);
    this.nextRoundAt = now + this.gapMs;
  }

  reset(): void {
    this.left = [];
    this.gapMs = ROUND_GAP_MS.first;
    this.nextRoundAt = 0;
  }
}
