// grpcurl against real agents. It has no copy of proto/, and learns the API by reflection.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { useLab } from "../../support/cluster.js";
import { GRPCURL, samples, shell } from "../../support/samples.js";

const lab = useLab({ config: { silence_seconds: 30 }, nodes: 2 });

/** Continues the session in grpc.md with a payload in a segment, a failed request and a Leave. */
const REST_OF_SESSION = `
> {"id": 3, "allocate": {"segment": 1, "length": 3}}
< {"id": "3", "allocated": {}}
> {"id": 4, "write": {"segment": 1, "offset": 0, "data": "AQID"}}
< {"id": "4"}
> {"id": 5, "call": {"group": 1, "collective": "COLLECTIVE_ALLREDUCE", "type": "DATA_TYPE_U8", "buffer": {"range": {"segment": 1, "length": 3}}}}
< {"id": "5", "result": {"executedOn": "SIDE_DPU", "length": "3"}}
> {"id": 6, "read": {"range": {"segment": 1, "length": 3}}}
< {"id": "6", "data": "AQID"}
> {"id": 7, "free": {"segment": 2}}
< {"id": "7", "error": {"code": "ERROR_CODE_NOT_FOUND", "message": "this session has no segment 2"}}
> {"id": 8, "leave": {"group": 1}}
< {"id": "8"}
`;

const linesOf = (sample: string, mark: string) =>
  sample.split("\n").flatMap((line) => (line.startsWith(mark) ? [line.slice(1)] : []));

describe.each([
  ["host", "its Unix socket"],
  ["host", "TLS"],
  ["dpu", "its Unix socket"],
  ["dpu", "TLS"],
] as const)("the %s agent, over %s", (side, way) => {
  function target(): string[] {
    const { socket, address } = lab().nodes[0][side]!;
    const { ca, cert, key } = lab().tls;
    if (way === "TLS") return ["-cacert", ca, "-cert", cert, "-key", key, "-authority", "offramp-agent", address];
    return ["-plaintext", `unix://${socket}`];
  }

  async function grpcurl(flags: string[], ...words: string[]): Promise<string> {
    return (await promisify(execFile)(GRPCURL, [...flags, ...target(), ...words], { env: {}, timeout: 30_000 })).stdout;
  }

  const call = async (method: string, request = {}) =>
    JSON.parse(await grpcurl(["-d", JSON.stringify(request)], method));

  test("lists and describes the public services, with their comments", async () => {
    expect(await grpcurl([], "list")).toBe(
      "grpc.health.v1.Health\nofframp.v1.Collectives\nofframp.v1.Jobs\nofframp.v1.Node\nofframp.v1.Segments\n",
    );
    const services = await grpcurl([], "describe");
    for (const method of ["Check", "Call", "Session", "GetStatus"]) expect(services).toContain(`rpc ${method} (`);
    expect(await grpcurl([], "describe", "offramp.v1.Call")).toMatch(/\/\/ The root;.*\n +optional uint32 root = 6;/);
  });

  test("reports its health, status and groups", async () => {
    for (const service of ["", "offramp.v1.Collectives", "offramp.v1.Node"]) {
      expect(await call("grpc.health.v1.Health/Check", { service })).toEqual({ status: "SERVING" });
    }
    await expect(call("grpc.health.v1.Health/Check", { service: "other" })).rejects.toThrow(/NotFound/);
    expect(await call("offramp.v1.Node/GetStatus")).toMatchObject({
      agent: { name: `${side}0`, side: `SIDE_${side.toUpperCase()}` },
      pairings: [{ state: "PAIRING_STATE_PAIRED" }],
    });
    expect(await call("offramp.v1.Node/ListGroups")).toEqual({});
  });

  test("runs the session that the docs show", async () => {
    const code = samples("transcript")[0].code + REST_OF_SESSION;
    const child = spawn(GRPCURL, ["-d", "@", ...target(), "offramp.v1.Collectives/Session"], { env: {} });
    onTestFinished(() => void child.kill());
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const [requests, responses] = [linesOf(code, ">"), linesOf(code, "<")];
    expect(requests).toHaveLength(8);
    for (const [index, request] of requests.entries()) {
      child.stdin.write(`${request}\n`);
      let response = "";
      while (!response.endsWith("\n}")) response += `\n${(await lines.next()).value ?? "}"}`;
      expect(JSON.parse(response)).toMatchObject(JSON.parse(responses[index]));
      expect(response.includes('"error"')).toBe(responses[index].includes('"error"'));
    }
    child.stdin.end();
    expect(await once(child, "exit")).toEqual([0, null]);
  });
});

describe("the docs", () => {
  const [allreduce, ...others] = samples("sh").filter(({ code }) => code.includes("grpcurl"));

  test.each(others)("$code", async ({ code }) => {
    expect(await shell(lab(), code)).toEqual(expect.any(String));
  });

  test("have an allreduce of one command per node", async () => {
    const printed = (await shell(lab(), allreduce.code)).split(/(?<=^}\n)/m).map((each) => JSON.parse(each));
    expect(printed).toMatchObject(Array(2).fill({ values: [2, 4, 1], executedOn: "SIDE_DPU" }));
  });

  test("are right that a join and a call can be piped in together", async () => {
    const PIPED = linesOf(samples("transcript")[0].code, ">").slice(0, 2).join("\n");
    const script = 'grpcurl -plaintext -d @ "unix://$OFFRAMP_SOCKET" offramp.v1.Collectives/Session <<<"$PIPED"';
    expect(await shell(lab(), script, { PIPED })).toMatch(/"joined".*"data": "AQID"/s);
  });

  test("show the lane's exact bytes", async () => {
    const [{ code }] = samples("lane");
    const [sent, expected] = [">", "<"].map((mark) => linesOf(code, mark)[0].replaceAll(" ", ""));
    const lane = connect(`${lab().nodes[0].host.socket}.lane`);
    onTestFinished(() => void lane.destroy());
    let received = "";
    lane.on("data", (bytes) => (received += bytes.toString("hex"))).write(sent, "hex");
    await expect.poll(() => received, { timeout: 10_000 }).toBe(expected);
  });
});
