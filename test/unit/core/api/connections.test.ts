// The listening sockets, and connections that do nothing.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { lstatSync, readFileSync, writeFileSync } from "node:fs";
import { Socket, connect as dial } from "node:net";
import { join } from "node:path";
import { connect as dialTls } from "node:tls";
import { promisify } from "node:util";
import { parse, stringify } from "smol-toml";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { PendingConnections, idleTimeoutMs } from "../../../../core/platform/network/listeners.js";
import { NodeService } from "../../../../common/api.js";
import { parseAddress } from "../../../../common/grpc/grpc.js";
import { AGENT_TLS_NAME } from "../../../../common/limits.js";
import { range, useLab } from "../../../support/cluster.js";
import { SILENCE_SECONDS } from "../../../support/silence.js";
import { RawLane, RawStream, descriptorCount, localChannel, rpc, tlsChannel, useBystander } from "./raw.js";

const QUIET_MS = idleTimeoutMs(SILENCE_SECONDS);
const SESSIONS = 8;
const CONNECTIONS = SESSIONS + 64;
const HTTP2_OPENING = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0", "latin1");
const HALF_OF_HEADERS = Buffer.from("00001001040000000183", "hex");

const lab = useLab({ nodes: 1, config: { limits: { sessions: SESSIONS } } });
const host = () => lab().nodes[0].host;
const address = () => parseAddress(host().address, "");
const certificateOf = (name: string) => lab().authority.issue({ kind: "user", name });
useBystander(lab);

/** A connection that says `opening` and no more, and never hangs up, not even when the agent does. */
function idle(open: (options: any) => Socket, where: object, opening: Uint8Array | string = "") {
  const socket = open({ ...where, allowHalfOpen: true });
  onTestFinished(() => void socket.destroy());
  const state = { heard: false, dropped: false };
  for (const event of ["end", "error"]) socket.on(event, () => (state.dropped = true));
  socket.on("data", () => (state.heard = true)).write(opening);
  return state;
}

const overTls = (credentials: object) => ({
  ...address(),
  ...credentials,
  servername: AGENT_TLS_NAME,
  ALPNProtocols: ["h2"],
});

describe("idle connections", () => {
  test("are dropped from every socket, while idle sessions stay and idle channels reconnect", async () => {
    const user = await certificateOf("ada");
    const channel = localChannel(host().socket);
    const sessions = [
      await RawLane.open(host().socket),
      new RawStream(localChannel(host().socket)),
      new RawStream(tlsChannel(host().address, user)),
    ];
    for (const session of sessions) await session.ask({ ping: {} });
    const before = descriptorCount(host().pid);
    await rpc(channel, NodeService.getStatus);

    const [lane, unix] = [{ path: `${host().socket}.lane` }, { path: host().socket }];
    const data = { ...address(), port: address().port + 1 };
    const connections = {
      lane: idle(dial, lane),
      "lane, in mid-greeting": idle(dial, lane, "OFR"),
      unix: idle(dial, unix),
      "unix, with HTTP/2 open": idle(dial, unix, HTTP2_OPENING),
      "unix, in mid-headers": idle(dial, unix, Buffer.concat([HTTP2_OPENING, HALF_OF_HEADERS])),
      tls: idle(dial, address()),
      "tls, in mid-handshake": idle(dial, address(), "\x16\x03\x01"),
      "tls, after the handshake": idle(dialTls, overTls(user)),
      "tls, with HTTP/2 open": idle(dialTls, overTls(user), HTTP2_OPENING),
      "tls, for another protocol": idle(dialTls, { ...overTls(user), ALPNProtocols: undefined }),
      data: idle(dial, data),
      "data, in mid-token": idle(dial, data, "OFRD"),
    };
    const open = () => Object.entries(connections).flatMap(([name, { dropped }]) => (dropped ? [] : [name]));
    await expect.poll(open, { timeout: 3 * QUIET_MS }).toEqual([]);
    await expect.poll(() => descriptorCount(host().pid), { timeout: QUIET_MS }).toBeLessThanOrEqual(before);
    for (const session of sessions) expect((await session.ask({ ping: {} })).code).toBe("OK");
    expect((await rpc(channel, NodeService.getStatus)).agent.name).toBe("host0");
  });

  test.each([
    ["the Unix socket", async () => [dial, { path: host().socket }] as const],
    ["the TLS port", async () => [dialTls, overTls(await certificateOf("greedy"))] as const],
  ])("of one user on %s are bounded, and keep no other user out", async (_, route) => {
    const [open, where] = await route();
    const flood = range(CONNECTIONS + 30).map(() => idle(open, where));
    const settled = () => flood.filter(({ heard, dropped }) => heard || dropped).length;
    await expect.poll(settled, { timeout: QUIET_MS }).toBe(flood.length);
    // Not exact: an earlier test's connections may still have been closing.
    const kept = () => flood.filter(({ dropped }) => !dropped).length;
    expect(kept()).toBeGreaterThan(SESSIONS);
    await expect.poll(kept, { timeout: QUIET_MS / 2 }).toBeLessThanOrEqual(CONNECTIONS);
    const other = new RawStream(tlsChannel(host().address, await certificateOf("ada")));
    expect((await other.ask({ ping: {} })).code).toBe("OK");
  });

  test("that have not authenticated are closed to make room for newer ones", () => {
    const pending = new PendingConnections(QUIET_MS, 2);
    const sockets = range(5).map(() => new Socket());
    pending.add(sockets[0]);
    pending.delete(sockets[0]);
    for (const socket of sockets.slice(1)) pending.add(socket);
    expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false, true, true, false, false]);
  });
});

describe("socket files", () => {
  /** Runs a copy of the host agent on ports of its own, and returns how it failed. */
  async function failureOfAgentOn(socket: string) {
    const config: any = parse(readFileSync(host().config, "utf8"));
    const network = { ...config.network, port: address().port - 2, data_port: address().port - 1 };
    const file = join(lab().folder, "second.toml");
    writeFileSync(file, stringify({ ...config, socket, network }));
    const running = promisify(execFile)(process.execPath, [CLI, "agent", "--config", file], { timeout: 60_000 });
    return running.catch((error) => error);
  }

  test("are not taken from an agent that runs", async () => {
    const { code, stderr } = await failureOfAgentOn(host().socket);
    expect(code).toBeGreaterThan(0);
    expect(stderr).toMatch(/another agent is using it/);
    expect((await rpc(localChannel(host().socket), NodeService.getStatus)).agent.name).toBe("host0");
    expect((await (await RawLane.open(host().socket)).ask({ ping: {} })).code).toBe("OK");
  });

  test("never replace a file of another kind", async () => {
    const path = join(lab().folder, "notes.txt");
    writeFileSync(path, "precious");
    expect((await failureOfAgentOn(path)).stderr).toMatch(/not a socket/);
    expect(readFileSync(path, "utf8")).toBe("precious");
  });
});

describe("after kill -9", () => {
  const own = useLab({ nodes: 1, dpusPerNode: 0 });

  test("an agent replaces its stale socket files with ones that any user may use", async () => {
    const agent = own().nodes[0].host;
    const paths = [agent.socket, `${agent.socket}.lane`];
    await agent.stop("SIGKILL");
    for (const path of paths) await expect(once(dial(path), "connect")).rejects.toThrow(/ECONNREFUSED/);
    await agent.start();
    expect(paths.map((path) => lstatSync(path).mode & 0o777)).toEqual([0o666, 0o666]);
    expect((await (await RawLane.open(agent.socket)).ask({ ping: {} })).code).toBe("OK");
    expect((await rpc(localChannel(agent.socket), NodeService.getStatus)).agent.name).toBe("host0");
  });
});
