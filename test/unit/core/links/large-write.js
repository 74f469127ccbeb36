// Writes many chunks over a tcp link on loopback, in a process of its own, so that a test can forbid it system calls.
import { randomFillSync } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Link } from "../../../../dist/core/links/link.js";
import { Region } from "../../../../dist/core/memory/region.js";
import { takeDescriptor } from "../../../../dist/core/native/system.js";
import { copy } from "../../../../dist/core/plane/copy.js";
import { Plane } from "../../../../dist/core/plane/plane.js";

const server = createServer({ pauseOnConnect: true }).listen(0, "127.0.0.1");
await once(server, "listening");
const socket = connect(server.address().port, "127.0.0.1");
const [[accepted]] = await Promise.all([once(server, "connection"), once(socket, "connect")]);
server.close();

const plane = new Plane(2 ** 26, 1);
const [near, far] = [socket, accepted].map((end) => Link.over(plane, "tcp", takeDescriptor(end), false));
const bytes = randomFillSync(Buffer.alloc(2 ** 22));
const region = Region.createPrivate(bytes.length);
const fault = await copy(plane, bytes, near.reach(far.grant({ region, offset: 0, length: bytes.length })));
console.log(fault ?? (bytes.equals(region.view(0, bytes.length)) ? "arrived" : "garbled"));
for (const link of [near, far]) link.close("done");
