// Agents that fall silent. Each case must outwait the heartbeats, so they run at once, on nodes of their own.
import { describe, expect, test } from "vitest";
import type { LabAgent } from "../../../../../cli/lab/agent.js";
import { connect } from "../../../../../clients/typescript/index.js";
import { PairingState } from "../../../../../common/api.js";
import { failureOf, useLab } from "../../../../support/cluster.js";
import { CHUNKED, CRAWL, LINKS, LONG, eventually, expectAll, expectWorking, groupsOf } from "./support.js";
import { joinLasting, midCall, pairingsOf, saying, termsFor } from "./support.js";

const labs = Object.fromEntries(
  LINKS.map((link) => [link, useLab({ nodes: link === "dma" ? 4 : 3, link, config: CRAWL })]),
);

const freeze = ({ pid }: LabAgent) => process.kill(pid, "SIGSTOP");
const thaw = ({ pid }: LabAgent) => process.kill(pid, "SIGCONT");

const untilPairing = (agent: LabAgent, expected: object) =>
  eventually(async () => expect(await pairingsOf(agent)).toMatchObject([expected]), 100);
const SILENT = { state: PairingState.UNPAIRED, reason: saying(/silent|no answer/) };
const PAIRED = { state: PairingState.PAIRED, reason: "" };

describe.concurrent.each(LINKS)("over the %s link", (link) => {
  test("a DPU frozen in mid-call is PEER_LOST to all; the rest shrink; it pairs again when it resumes", async () => {
    const lab = labs[link]();
    const { host, dpu } = lab.nodes[1];
    const sockets = [lab.nodes[0].host.socket, host.socket, lab.nodes[0].host.socket];
    const ranks = await joinLasting(lab, sockets);
    const { failures } = await midCall(ranks);
    freeze(dpu!);
    await expectAll(failures, { code: "PEER_LOST", ranks: [1], message: saying("silent") });
    await untilPairing(host, SILENT);
    await expectWorking(await Promise.all([ranks[0].group.shrink(), ranks[2].group.shrink()]));

    thaw(dpu!);
    await untilPairing(host, PAIRED);
    await expectWorking(groupsOf(await joinLasting(lab, sockets)));
  });

  test("a host agent frozen in mid-call is UNAVAILABLE to its ranks and PEER_LOST to the rest; it pairs again", async () => {
    const lab = labs[link]();
    const { host, dpu } = lab.nodes[2];
    const sockets = [host.socket, lab.nodes[0].host.socket];
    const { failures } = await midCall(await joinLasting(lab, sockets));
    freeze(host);
    const client = await connect({ socket: sockets[1] });
    const join = failureOf(client.joinGroup({ ...termsFor(lab, 2), rank: 0, rendezvous: host.address }));
    expect(await failures[0]).toMatchObject({ code: "UNAVAILABLE", message: saying("silent") });
    expect(await failures[1]).toMatchObject({ code: "PEER_LOST", ranks: [0], message: saying("silent") });
    expect(await join).toMatchObject({ code: "UNAVAILABLE", message: saying(`the rendezvous at ${host.address}`) });
    await untilPairing(dpu!, SILENT);

    thaw(host);
    await untilPairing(dpu!, PAIRED);
    await untilPairing(host, PAIRED);
    await expectWorking(groupsOf(await joinLasting(lab, sockets)));
  });

  if (link === "tcp") return;

  test("fencing: once the failure is reported, a DPU that resumes in mid-copy cannot change the buffer", async () => {
    const lab = labs[link]();
    const { host, dpu } = lab.nodes[3];
    // With no other engine to wait for, the DPU is always about to write.
    const ranks = await joinLasting(lab, [host.socket, host.socket]);
    const { buffers, failures } = await midCall(ranks);
    freeze(dpu!);
    await expectAll(failures, { code: "PEER_LOST", ranks: [0, 1] });
    expect(buffers[0][0]).toBe(2);
    for (const buffer of buffers) buffer.fill(-1);

    thaw(dpu!);
    await untilPairing(host, PAIRED);
    const untouched = Buffer.alloc(4 * LONG, 0xff);
    for (const buffer of buffers) expect(Buffer.from(buffer.buffer).equals(untouched)).toBe(true);

    // The arrays still serve, as ordinary memory.
    const terms = termsFor(lab, 2);
    const groups = await Promise.all(ranks.map(({ client, rank }) => client.joinGroup({ ...terms, rank })));
    await Promise.all(groups.map((group) => group.allreduce(buffers[group.rank].subarray(0, CHUNKED))));
    expect([buffers[1][0], buffers[1][CHUNKED - 1], buffers[1][CHUNKED]]).toEqual([-2, -2, -1]);
  });
});
