// A stripe's thread, as the main thread sees it.
import { Worker } from "node:worker_threads";
import { messageOf } from "../../../proto/errors.js";
import { VERSION } from "../../../proto/versions.js";
import type { Grantee, Region } from "../../memory/region.js";
import type { Log } from "../../platform/log.js";
import type { Order, Ready, Report } from "./messages.js";
import { Stripe } from "./stripe.js";

/** A stripe's garbage dies young, and V8 would otherwise let each thread's nursery grow to 48 MiB. */
const YOUNG_HEAP_MIB = 3;

export interface ThreadHandler {
  report(report: Report): void;
  /** Its connections are closed by now, and it writes no more. */
  died(reason: string): void;
}

export class Thread implements Grantee {
  /** Orders wait here until it is known who obeys them. */
  private readonly early: Order[] = [];
  private deliver = (order: Order): void => void this.early.push(order);
  private readonly borrowed = new Set<Region>();
  private ended = false;

  constructor(
    readonly stripe: number,
    private readonly handler: ThreadHandler,
    private readonly log: Log,
  ) {
    this.start().then(
      (worker) => this.adopt(worker),
      (error) => this.standIn(messageOf(error)),
    );
  }

  order(order: Order): void {
    this.deliver(order);
  }

  /** The thread keeps a view of the region until it is released here. */
  lend(region: Region): void {
    this.borrowed.add(region);
    region.grantees.add(this);
  }

  revoke(region: Region): void {
    this.borrowed.delete(region);
    region.grantees.delete(this);
    this.order({ order: "unmap", mapping: region.mapping });
  }

  end(): void {
    this.ended = true;
    for (const region of this.borrowed) this.revoke(region);
    this.order({ order: "exit" });
  }

  private start(): Promise<Worker> {
    return new Promise((resolve, reject) => {
      const worker = new Worker(new URL("worker.js", import.meta.url), {
        workerData: this.stripe,
        resourceLimits: { maxYoungGenerationSizeMb: YOUNG_HEAP_MIB },
      });
      worker.once("error", reject).once("message", ({ version }: Ready) => {
        if (version === VERSION) return resolve(worker);
        void worker.terminate();
        reject(new Error(`version ${version} has been installed since this agent started; restart it`));
      });
    });
  }

  private adopt(worker: Worker): void {
    let reason = "it exited";
    worker.on("message", (report: Report) => this.handler.report(report));
    worker.on("error", (error) => (reason = messageOf(error)));
    worker.on("exit", () => this.ended || this.handler.died(reason));
    worker.unref();
    this.deliverBy((order) => worker.postMessage(order));
  }

  /** Other engines count on this stripe, so without a thread it runs on the main one. */
  private standIn(reason: string): void {
    this.log.warn({ stripe: this.stripe, reason }, "cannot start a worker thread; the main thread does its share");
    const stripe = new Stripe(this.stripe, (report) => queueMicrotask(() => this.handler.report(report)));
    this.deliverBy((order) => queueMicrotask(() => stripe.obey(order)));
  }

  private deliverBy(deliver: (order: Order) => void): void {
    this.deliver = deliver;
    this.early.splice(0).forEach(deliver);
  }
}
