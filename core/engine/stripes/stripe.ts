// One stripe of an engine, in its own thread: its branches, and its share of every group's large calls.
import type { Frame } from "../../../proto/internal.js";
import { linkOn } from "../../links/admission.js";
import { Region } from "../../memory/region.js";
import { BranchEnd } from "./branch.js";
import type { End, Order, Report } from "./messages.js";
import { StripeGroup, type StripeContext } from "./stripe-group.js";

/** A peer's credits may come before the order that opens their group, or after the one that closed it. */
const EARLY_MS = 60_000;
const MAX_EARLY_FRAMES = 2 ** 16;

export class Stripe implements StripeContext {
  readonly scratch = Region.createPrivate(1);
  private readonly groups = new Map<string, StripeGroup>();
  private readonly branches = new Map<End, BranchEnd>();
  private readonly mapped = new Map<number, Region>();
  private early: { end: End; frame: Frame; at: number }[] = [];

  constructor(
    readonly index: number,
    readonly report: (report: Report) => void,
  ) {}

  obey(order: Order): void {
    switch (order.order) {
      case "open":
        this.groups.set(order.group, new StripeGroup(order.group, order.terms, this));
        for (const { end, frame, at } of this.early.splice(0)) this.route(end, frame, at);
        return;
      case "run":
        return this.groups.get(order.group)!.run(order.task);
      case "stop":
        return this.groups.get(order.group)!.stopFrom(order.from);
      case "close":
        this.groups.get(order.group)!.close();
        return void this.groups.delete(order.group);
      case "link":
        if (this.branch(order.end).taken) this.branch(order.end).lose("it opened another connection");
        return this.branch(order.end).connect(linkOn(order.kind, order.fd), order.ours);
      case "unlink": {
        const branch = this.branches.get(order.end);
        if (branch && (order.serial ?? branch.serial) === branch.serial) branch.lose(order.reason);
        return;
      }
      case "unmap":
        this.mapped.get(order.mapping)?.release();
        return void this.mapped.delete(order.mapping);
      case "exit":
        for (const branch of this.branches.values()) branch.lose("its thread was idle");
        for (const region of [this.scratch, ...this.mapped.values()]) region.release();
    }
  }

  branch(end: End): BranchEnd {
    let branch = this.branches.get(end);
    if (branch) return branch;
    branch = new BranchEnd({
      frame: (frame) => this.route(end, frame, performance.now()),
      // Only the tasks that used it fail. The next dials again.
      lost: (reason, wasOpen, exhausted) => {
        this.branches.delete(end);
        for (const group of this.groups.values()) group.lost(end, reason, wasOpen, exhausted);
      },
    });
    this.branches.set(end, branch);
    return branch;
  }

  /** Views are kept between calls: V8 counts each new one's length towards its next collection. */
  region(mapping: number, length: number): Region {
    let region = this.mapped.get(mapping);
    if (!region) this.mapped.set(mapping, (region = Region.borrow(mapping, length)));
    return region;
  }

  private route(end: End, frame: Frame, at: number): void {
    const group = this.groups.get(frame.group);
    if (group) return group.fromPeer(end, frame.body);
    if (this.early.length >= MAX_EARLY_FRAMES) this.early = this.early.filter((kept) => at - kept.at < EARLY_MS);
    if (this.early.length >= MAX_EARLY_FRAMES) this.branches.get(end)?.lose("it sent too many frames for no group");
    else if (performance.now() - at < EARLY_MS) this.early.push({ end, frame, at });
  }
}
