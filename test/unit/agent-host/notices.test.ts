// The UDP notices that a host stores from its DPUs, all on loopback.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Notices } from "../../../agent-host/notices.js";
import { createLog } from "../../../core/platform/log.js";
import { encodeNotice } from "../../../common/agents/notice.js";
import { eventually } from "../core/groups/failures/support.js";

async function listen() {
  const probe = createSocket("udp4").bind(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await promisify(probe.close.bind(probe))();
  const notices = new Notices({ listen: "127.0.0.1", port }, createLog("error"));
  onTestFinished(() => notices.close());
  const send = async (from: string, bytes: Buffer) => {
    const socket = createSocket("udp4").bind(0, from);
    await once(socket, "listening");
    await new Promise((sent) => socket.send(bytes, port, "127.0.0.1", sent));
    socket.close();
  };
  /** Resends the notice until it is the newest in the list. */
  const deliver = (from: string, bytes: Buffer) =>
    eventually(async () => {
      await send(from, bytes);
      expect(notices.list()[0]?.address).toBe(from);
    }, 5);
  return { notices, send, deliver };
}

test("keeps a notice short and printable, and ignores other datagrams", async () => {
  const { notices, send, deliver } = await listen();
  await deliver("127.0.0.2", encodeNotice({ text: "one\ntwo\x1b[2J", exited: true }));
  await send("127.0.0.3", Buffer.from("hello"));
  await deliver("127.0.0.4", Buffer.concat([encodeNotice({ text: "", exited: false }), Buffer.alloc(60_000, "x")]));
  expect(notices.list()).toMatchObject([
    { text: expect.stringMatching(/^x{900,1000}$/), exited: false },
    { text: "one; two\\u001b[2J", exited: true },
  ]);
  notices.forget("127.0.0.2");
  expect(notices.list()).toHaveLength(1);
});

test("keeps the notices of the last 64 senders", async () => {
  const { notices, deliver } = await listen();
  for (let last = 2; last < 70; last++) await deliver(`127.0.0.${last}`, encodeNotice({ text: "no", exited: true }));
  expect(notices.list()).toHaveLength(64);
});
