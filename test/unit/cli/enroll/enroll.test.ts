import { X509Certificate, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createServer } from "node:tls";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { CaFolder } from "../../../../cli/certs/folder.js";
import { enrollNode } from "../../../../cli/enroll/issuer.js";
import { storedSharedFlags } from "../../../../cli/enroll/settings.js";
import { signAs } from "../../../../cli/enroll/signatures.js";
import { TokenStore } from "../../../../cli/enroll/token-store.js";
import { parseToken } from "../../../../cli/enroll/token.js";
import { loadConfig } from "../../../../core/platform/config/config.js";
import { readTlsFiles } from "../../../../core/platform/tls/files.js";
import { Side } from "../../../../common/api.js";
import { CertificateRequest } from "../../../../common/agents/internal.js";
import { useFolder } from "../../../support/cli.js";
import { bareHost, command, serveCa, type Ca } from "./support.js";

const root = useFolder();
let ca: Ca;
let hosts = 0;
const host = (node: string) => bareHost(join(root, `host${hosts++}`), node);
const refused = (why: RegExp) => ({ status: expect.toBeOneOf([1, 2]), stderr: expect.stringMatching(why) });
const said = (what: RegExp) => ({ status: 0, stdout: expect.stringMatching(what) });
const filesOf = (folder: string) =>
  Object.fromEntries(
    readdirSync(folder, { recursive: true, encoding: "utf8" })
      .filter((file) => statSync(join(folder, file)).isFile())
      .map((file) => [file, readFileSync(join(folder, file), "utf8")]),
  );

beforeAll(async () => void (ca = await serveCa(join(root, "ca"))));
afterAll(() => ca.stop());

test("a host enrols with a key that stays with it, and a second run changes nothing", async () => {
  const flags = ["--address", ca.address, "--set", "tuning.window=4", "--set", "log_level=warn"];
  const { stdout: token } = await ca.admin("token", "--hosts", "A[1-2].example.org", ...flags);
  const a1 = host("a1");
  writeFileSync(a1.config, `# mine\nlog_level = "debug"\n${readFileSync(a1.config, "utf8")}`);
  const tokenFile = join(root, "token.txt");
  writeFileSync(tokenFile, `\ufeff\r\n${token.toUpperCase()}\r\n`);
  expect(await a1.enroll("--token-file", tokenFile)).toMatchObject(said(/^a1: enrolled, with 0 DPUs, until 20/));

  expect(readTlsFiles(a1.tls, Side.HOST).identity).toEqual({ kind: "agent", side: Side.HOST, node: "a1" });
  expect(loadConfig(a1.config)).toMatchObject({
    log_level: "debug",
    tuning: { window: 4 },
    tls: { authority: ca.address },
  });
  expect(storedSharedFlags(join(a1.home, "enrolled.toml")).sort()).toEqual(["log_level=warn", "tuning.window=4"]);
  const atCa = Object.entries(filesOf(ca.folder.path));
  expect(atCa.filter(([, text]) => text.includes("PRIVATE KEY")).map(([file]) => file)).toEqual(["ca.key"]);
  expect(atCa.join() + ca.log()).not.toContain(parseToken(token).secret);

  const before = filesOf(a1.home);
  expect(await a1.enroll(token)).toMatchObject(said(/^a1: unchanged/));
  expect(filesOf(a1.home)).toEqual(before);
  writeFileSync(a1.tls.cert, before["tls/agent.pem"].slice(0, 100));
  await a1.enroll(token);
  expect(readTlsFiles(a1.tls, Side.HOST).identity.node).toBe("a1");
  expect(JSON.parse((await ca.admin("list", "--json")).stdout)).toMatchObject({
    tokens: [{ state: "valid", unused: ["a2"] }],
    nodes: [{ node: "a1" }],
  });
});

test("expired, revoked, wrong, cut and misdirected tokens are each refused with the reason, and install nothing", async () => {
  const [good, revoked] = [ca.token(["b"]), ca.token(["b"])];
  expect(await ca.admin("revoke", revoked)).toMatchObject(said(/^Revoked token \w{8}\./));
  const b = host("b");
  for (const [token, why] of [
    [ca.token(["b"], { ttlMs: -1 }), /token \w{8} expired at 20.*offramp enroll token/],
    [revoked, /token \w{8} has been revoked/],
    [good.replace(parseToken(good).secret, "0".repeat(32)), /the token is wrong/],
    [good.slice(0, 50), /not a whole join token/],
    [ca.token(["other"]), /is not for b;/],
  ] as const) {
    const outcome = await b.enroll(token);
    expect(outcome).toMatchObject(refused(why));
    expect(outcome.stderr).not.toContain(parseToken(good).secret);
  }
  expect([existsSync(b.tls.ca), existsSync(b.tls.cert), ca.folder.nodes().includes("b")]).toEqual([
    false,
    false,
    false,
  ]);
});

test("a false CA is refused and sent nothing, even if it is an agent of the real CA", async () => {
  const other = await serveCa(join(root, "other-ca"));
  onTestFinished(() => void other.stop());
  const token = ca.token(["c"]);
  const c = host("c");
  expect(await c.enroll(token.replace(ca.address, other.address))).toMatchObject(
    refused(/not the CA that the token pins/),
  );

  const agent = await (await ca.folder.open()).issue({ kind: "agent", side: Side.HOST, node: "thief" });
  let heard = 0;
  const impostor = createServer({ cert: agent.cert + agent.ca, key: agent.key, ALPNProtocols: ["h2"] }, (socket) =>
    socket.on("data", (bytes) => (heard += bytes.length)).on("error", () => {}),
  );
  await once(impostor.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void impostor.close());
  const posing = token.replace(/\d+$/, (impostor.address() as any).port);
  expect(await c.enroll(posing)).toMatchObject(refused(/cannot prove that it is the CA/));
  expect([heard, other.log()]).toEqual([0, expect.not.stringContaining("refused")]);

  await c.enroll(token);
  expect(await c.enroll(other.token(["c"]))).toMatchObject(refused(/this host belongs to another CA/));
});

test("an enrolment or a renewal that was cut short after any of its writes can be run again", async () => {
  const token = ca.token(["d"]);
  const d = host("d");
  for (const run of [(on: typeof d) => on.enroll(token), (on: typeof d) => on.renew()]) {
    const before = filesOf(d.home);
    await run(d);
    const [after, serial] = [filesOf(d.home), d.certificate().serialNumber];
    const writes = ["tls/ca.pem", "enrolled.toml", "tls/agent.pem", "tls/agent.key"];
    for (const done of before["tls/ca.pem"] ? [2, 3] : [0, 3, 4]) {
      const cut = host("d");
      cpSync(dirname(d.tls.key), dirname(cut.tls.key), { recursive: true, filter: (file) => file.endsWith("tls") });
      writeFileSync(join(cut.home, "tls/pending.key"), after["tls/agent.key"], { mode: 0o600 });
      for (const [index, file] of writes.entries()) {
        const text = (index < done ? after : before)[file];
        if (text) writeFileSync(join(cut.home, file), text, { mode: 0o600 });
      }
      expect(await run(cut)).toMatchObject({ status: 0 });
      expect(readTlsFiles(cut.tls, Side.HOST).serial).toBe(serial);
    }
  }
});

test("a hand-issued bundle is kept, and a renewal replaces its key, even once it has expired", async () => {
  const identity = { kind: "agent", side: Side.HOST, node: "e.example.org" } as const;
  const [e, bundle] = [host("e"), ca.folder.bundleOf(identity)];
  const issue = async (days: number) => {
    ca.folder.write(await (await ca.folder.open()).issue(identity, days), bundle);
    cpSync(dirname(bundle.key), dirname(e.tls.key), { recursive: true });
    return e.certificate();
  };
  const kept = await issue(100);
  expect(await e.renew()).toMatchObject(refused(/has never enrolled.*offramp enroll TOKEN/));
  await e.enroll(ca.token(["e"]));
  expect(e.certificate().serialNumber).toBe(kept.serialNumber);

  const expired = await issue(-89);
  expect(await e.renew()).toMatchObject(said(/^e.example.org: renewed/));
  expect(readTlsFiles(e.tls, Side.HOST).identity).toEqual(identity);
  expect([e.certificate().publicKey.equals(expired.publicKey), existsSync(bundle.key)]).toEqual([false, false]);
  await issue(-91);
  expect(await e.renew()).toMatchObject(refused(/expired over 90 days ago/));
});

// The CA's rules, without the commands around them.

const newKeys = () => generateKeyPairSync("ec", { namedCurve: "prime256v1" });
type Keys = ReturnType<typeof newKeys>;

function apply(
  node: string,
  token: string | undefined,
  keys: Keys,
  { signers = [keys], dpus = 0, certificate = "" } = {},
) {
  const keysOf = ({ publicKey }: Keys) => ({
    certificate,
    newKey: publicKey.export({ type: "spki", format: "pem" }) as string,
  });
  const { id = "", secret = "" } = token ? parseToken(token) : {};
  const machines = { host: keysOf(keys), dpus: Array.from({ length: dpus }, () => keysOf(newKeys())) };
  const certificateRequest = CertificateRequest.encode({
    node,
    tokenId: id,
    tokenSecret: secret,
    ...machines,
  }).finish();
  const signatures = signers.map(({ privateKey }) => signAs("application", certificateRequest, privateKey));
  return enrollNode(ca.folder, { certificateRequest, signatures });
}

test("a token cannot take an enrolled node's name, or get a certificate for its DPU", async () => {
  const [owner, thief, next] = [newKeys(), newKeys(), newKeys()];
  const { hostCertificate: certificate } = await apply("f", ca.token(["f"]), owner);
  const token = ca.token(["f"]);
  await expect(apply("f", token, thief, { certificate })).rejects.toThrow(/already enrolled.*offramp enroll remove f/);
  await expect(apply("f", token, owner, { signers: [thief], dpus: 1 })).rejects.toThrow(/not signed by the key/);
  await expect(apply("f", undefined, thief, { certificate })).rejects.toThrow(/does not know this host/);
  await expect(apply("../f", token, thief)).rejects.toThrow(/cannot be a node's name/);
  await apply("f", undefined, next, { signers: [next, owner] });
  await expect(apply("f", undefined, thief, { signers: [thief, owner] })).rejects.toThrow(/does not know this host/);
});

test("an enrolled node outlives its token, and takes no settings from it once it has expired", async () => {
  const [keys, token] = [newKeys(), ca.token(["g"], { settings: ["tuning.window=4"] })];
  expect(await apply("g", token, keys)).toMatchObject({ settings: ["tuning.window=4"], warnings: [] });
  vi.setSystemTime(Date.now() + 7_200_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(await apply("g", token, keys)).toMatchObject({ settings: [], warnings: [expect.stringContaining("expired")] });
});

test("a CA that was restored from an old backup learns of the certificates that a node shows it", async () => {
  const keys = newKeys();
  const { dpuCertificates } = await apply("j", ca.token(["j"]), keys, { dpus: 1 });
  rmSync(join(ca.folder.path, "nodes/j"), { recursive: true });
  await apply("j", ca.token(["j"]), keys, { dpus: 1, certificate: dpuCertificates[0] });
  expect(ca.folder.certificateFiles().map((file) => readFileSync(file, "utf8"))).toContain(dpuCertificates[0]);
});

test("a name that is enrolled or denied cannot be enrolled again under another domain", async () => {
  await apply("k", ca.token(["k"]), newKeys());
  await expect(apply("k.other", ca.token(["k"]), newKeys())).rejects.toThrow(/^k is already enrolled/);
  writeFileSync(ca.folder.denyFile, "\ufeffNODE L\r\n");
  await expect(apply("l.other", ca.token(["l"]), newKeys())).rejects.toThrow(/deny list names node l;/);
  expect(() => ca.token(["m.rack1", "m.rack2"])).toThrow(/differ only in their domains/);
});

test("`remove` takes a name with its domain, names the tokens that admit it, and waits for no denied host", async () => {
  const folder = new CaFolder(join(root, "small-ca"));
  await folder.create("small", 100);
  const authority = await folder.open();
  for (const node of ["n", "o"]) {
    const identity = { kind: "agent", side: Side.HOST, node } as const;
    folder.write(await authority.issue(identity), folder.bundleOf(identity));
  }
  writeFileSync(folder.denyFile, "node o");
  const { id } = new TokenStore(folder.path).create(["n"], new Date(Date.now() + 3_600_000), []);
  expect(await command("enroll", "remove", "N.example.org", "--dir", folder.path)).toMatchObject({
    ...said(/^Removed n,/),
    stderr: expect.stringContaining(`token ${id} still admits n;`),
  });
  expect(folder.nodes()).toEqual(["o"]);
});

test("a host may have 64 DPUs, each with a certificate of its own", async () => {
  const [keys, token] = [newKeys(), ca.token(["h"])];
  await expect(apply("h", token, keys, { dpus: 65 })).rejects.toThrow(/cannot read this request/);
  const { dpuCertificates } = await apply("h", token, keys, { dpus: 64 });
  const names = dpuCertificates.map((pem) => new X509Certificate(pem)).map((each) => each.subjectAltName);
  expect([new Set(dpuCertificates).size, ...new Set(names)]).toEqual([
    64,
    "URI:offramp://agent/dpu/h, DNS:offramp-agent",
  ]);
});

test("a token carries only real settings, and none that say who a machine is", async () => {
  expect(await ca.admin("token", "--hosts", "i", "--set", "tuning.windw=1")).toMatchObject(refused(/did you mean/));
  expect(await ca.admin("token", "--hosts", "i", "--set", "tls.ca=/x")).toMatchObject(refused(/cannot carry tls.ca/));
});
