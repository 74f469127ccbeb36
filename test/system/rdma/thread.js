// Dials an rdma link from a worker thread, and writes to the span that it is sent.
import { once } from "node:events";
import { parentPort, workerData } from "node:worker_threads";
import { dialLink } from "../../../dist/core/links/admission.js";
import { Region } from "../../../dist/core/memory/region.js";

const granted = once(parentPort, "message");
let link;
await dialLink("rdma", workerData, (admitted) => (link = admitted));
const region = Region.createPrivate(4);
region.view(0, 4).set(Buffer.from("done"));
link.write({ region, offset: 0, length: 4 }, (await granted)[0], (ok) => parentPort.postMessage(ok));
