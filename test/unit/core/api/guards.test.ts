// Who may do what, and how much of it. After every test, a bystander's group must still work.
import { once } from "node:events";
import { connect as dial } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { createAuthority } from "../../../../cli/certs/authority.js";
import { NodeService, Side } from "../../../../common/api.js";
import { parseAddress } from "../../../../common/grpc/grpc.js";
import {
  AdmitRequest,
  ClusterService,
  MeetRequest,
  PairRequest,
  PairingService,
} from "../../../../common/agents/internal.js";
import { PROTOCOL_VERSION } from "../../../../common/versions.js";
import { range, uniqueName, useLab } from "../../../support/cluster.js";
import { RawLane, RawStream, inline, joinOf, localChannel, rpc, sumOf, tlsChannel, useBystander } from "./raw.js";

const limits = { memory_bytes: 2 ** 20, segments: 4, memberships: 3, sessions: 5 };
const lab = useLab({ nodes: 1, config: { limits } });
const host = () => lab().nodes[0].host;
useBystander(lab);

const asUser = async (name = uniqueName()) =>
  tlsChannel(host().address, await lab().authority.issue({ kind: "user", name }));
const asAgent = async (side: Side.HOST | Side.DPU, node: string) =>
  tlsChannel(host().address, await lab().authority.issue({ kind: "agent", side, node }));

describe.each(["host", "dpu"] as const)("the %s agent's TLS port", (side) => {
  const status = (tls: object) => rpc(tlsChannel(lab().nodes[0][side]!.address, tls), NodeService.getStatus);

  test("serves a user of its own CA, but not one with no certificate or another CA's", async () => {
    const user = { kind: "user", name: "root" } as const;
    const ca = lab().authority.cert;
    const foreign = await (await createAuthority("Offramp lab")).issue(user);
    expect((await status({ ca })).code).toBe("UNAVAILABLE");
    expect((await status({ ...foreign, ca })).code).toBe("UNAVAILABLE");
    expect((await status(await lab().authority.issue(user))).agent.name).toBe(`${side}0`);
  });
});

describe("users and agents", () => {
  test.each([
    ["by certificate", () => asUser("root")],
    ["on the Unix socket", async () => localChannel(host().socket)],
  ])("a user %s cannot call what is for agents", async (_, open) => {
    const channel = await open();
    const calls = [
      rpc(channel, PairingService.pair, PairRequest.create()),
      rpc(channel, ClusterService.meet, MeetRequest.create()),
      rpc(channel, ClusterService.admit, AdmitRequest.create()),
    ];
    for (const error of await Promise.all(calls)) {
      expect(error).toMatchObject({ code: "PERMISSION_DENIED", message: "only agents may call this" });
    }
  });

  test("an agent can neither open a session nor list groups", async () => {
    const channel = await asAgent(Side.DPU, "node0");
    const refusal = { code: "PERMISSION_DENIED", message: expect.stringMatching(/needs a user's certificate/) };
    expect(await new RawStream(channel).ask({ ping: {} })).toMatchObject(refusal);
    expect(await rpc(channel, NodeService.listGroups)).toMatchObject(refusal);
  });

  test("a host pairs with neither another node's DPU nor a host", async () => {
    for (const channel of [await asAgent(Side.DPU, "node1"), await asAgent(Side.HOST, "node0")]) {
      expect((await rpc(channel, PairingService.pair, PairRequest.create())).code).toBe("PERMISSION_DENIED");
    }
  });

  test("a rendezvous refuses an agent of an older protocol by name", async () => {
    const caller = { node: "node1", name: "node1", side: Side.HOST, protocol: 1, oldestProtocol: 1 };
    const request = MeetRequest.fromPartial({ body: { $case: "greeting", greeting: { caller } } });
    expect(await rpc(await asAgent(Side.HOST, "node1"), ClusterService.meet, request)).toMatchObject({
      code: "FAILED_PRECONDITION",
      message: expect.stringContaining("the host agent of node1 speaks protocol 1; upgrade"),
    });
  });

  test("two users' ranks never meet, and neither sees the other's group", async () => {
    const { join } = joinOf(2, { timeoutMs: 60_000 });
    const [ada, bob] = [await asUser("ada"), await asUser("bob")];
    const intruding = new RawStream(bob).ask({ join: { ...join, rank: 1, timeoutMs: 500 } });
    const first = new RawStream(ada).ask({ join });
    expect(await intruding).toMatchObject({ code: "TIMED_OUT", error: { ranks: [0] } });
    expect((await new RawStream(ada).ask({ join: { ...join, rank: 1 } })).code).toBe("OK");
    expect((await first).code).toBe("OK");
    expect((await rpc(bob, NodeService.listGroups)).groups).toEqual([]);
    expect((await rpc(ada, NodeService.listGroups)).groups).toMatchObject([{ name: join.name, user: "ada" }]);
  });
});

describe("the data port", () => {
  async function admit(node: string) {
    const { bootId } = (await rpc(localChannel(host().socket), NodeService.getStatus)).agent;
    const caller = { bootId: uniqueName(), node, side: Side.DPU, address: "127.0.0.1:1", protocol: PROTOCOL_VERSION };
    const request = AdmitRequest.create({ caller, bootId, link: "tcp" });
    return rpc(await asAgent(Side.DPU, "node7"), ClusterService.admit, request);
  }

  /** Whether the agent speaks to a connection that shows this token. */
  async function admits(port: number, token: Uint8Array): Promise<boolean> {
    const socket = dial({ host: parseAddress(host().address, "").host, port });
    onTestFinished(() => void socket.destroy());
    socket.write(Buffer.concat([Buffer.from("OFRD"), token]));
    return Promise.race([once(socket, "data").then(() => true), once(socket, "close").then(() => false)]).catch(
      () => false,
    );
  }

  test("admits a token once, and no other", async () => {
    const { token, dataPort } = await admit("node7");
    expect(await admits(dataPort, Buffer.alloc(token.length))).toBe(false);
    expect(await admits(dataPort, token)).toBe(true);
    expect(await admits(dataPort, token)).toBe(false);
  });

  test("gives no token to an agent that claims to be another", async () => {
    expect((await admit("node0")).code).toBe("PERMISSION_DENIED");
  });
});

describe("limits", () => {
  const passed = (key: string) => ({ code: "RESOURCE_EXHAUSTED", message: expect.stringContaining(`limits.${key}`) });

  test.each([
    ["memory_bytes", 2, (id: number) => ({ allocate: { segment: id, length: limits.memory_bytes / 2 } })],
    ["segments", limits.segments, (id: number) => ({ allocate: { segment: id, length: 1 } })],
    ["memberships", limits.memberships, (id: number) => joinOf(1, { group: id })],
  ])("%s holds across one user's sessions, spares other users, and is given back", async (key, fit, request) => {
    const channel = await asUser();
    const [holder, second] = [new RawStream(channel), new RawStream(channel)];
    for (const id of range(fit)) expect((await holder.ask(request(id))).code).toBe("OK");
    expect(await second.ask(request(0))).toMatchObject(passed(key));
    expect((await new RawStream(await asUser()).ask(request(0))).code).toBe("OK");
    holder.close();
    await expect.poll(async () => (await second.ask(request(0))).code).toBe("OK");
  });

  test("memory_bytes counts a large inline buffer, and the group survives", async () => {
    const session = new RawStream(await asUser());
    await session.ask(joinOf(1));
    const large = { place: { $case: "zeros", zeros: limits.memory_bytes + 1 } };
    expect(await session.ask(sumOf(large))).toMatchObject(passed("memory_bytes"));
    expect((await session.ask(sumOf(inline(1), 1))).code).toBe("OK");
  });

  test("sessions counts gRPC and the lane, spares other users, and is given back", async () => {
    const ping = { ping: {} };
    const channel = localChannel(host().socket);
    // The bystander has one.
    const held = [await RawLane.open(host().socket), ...range(limits.sessions - 2).map(() => new RawStream(channel))];
    for (const session of held) expect((await session.ask(ping)).code).toBe("OK");
    expect(await new RawStream(channel).ask(ping)).toMatchObject(passed("sessions"));
    expect(await (await RawLane.open(host().socket)).ask(ping)).toMatchObject(passed("sessions"));
    expect((await new RawStream(await asUser()).ask(ping)).code).toBe("OK");
    held[0].close();
    await expect.poll(async () => (await new RawStream(channel).ask(ping)).code).toBe("OK");
  });
});
