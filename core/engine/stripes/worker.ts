// The entry of a stripe's thread.
import { parentPort, workerData } from "node:worker_threads";
import { VERSION } from "../../../proto/versions.js";
import { bundlePath, loadBundle } from "../../platform/bundle.js";
import type { Order, Ready } from "./messages.js";
import type * as Stripes from "./stripe.js";

const { Stripe } = loadBundle<typeof Stripes>(bundlePath("stripe"));
const port = parentPort!;
const stripe = new Stripe(workerData as number, (report) => port.postMessage(report));
port.on("message", (order: Order) => {
  stripe.obey(order);
  if (order.order === "exit") port.close();
});
port.postMessage({ version: VERSION } satisfies Ready);
