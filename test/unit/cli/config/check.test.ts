import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createAuthority, writeCredentials } from "../../../../cli/certs/authority.js";
import { checkConfig } from "../../../../cli/config/check.js";
import { Side } from "../../../../common/api.js";
import { offramp, useFolder } from "../../../support/cli.js";

const folder = useFolder();
const config = join(folder, "offramp.toml");
const paths = { ca: join(folder, "ca.pem"), cert: join(folder, "agent.pem"), key: join(folder, "agent.key") };
writeCredentials(await (await createAuthority("CA")).issue({ kind: "agent", side: Side.HOST, node: "n1" }), paths);
writeFileSync(
  config,
  `role = "host"
  socket = "agent.sock"
  state_dir = "state"
  tls = { ca = "ca.pem", cert = "agent.pem", key = "agent.key" }
  network.listen = "127.0.0.1"
  pairing.host = "127.0.0.1"`,
);
const check = (...set: string[]) => checkConfig({ config, set, env: {} });

test("good settings pass, and nothing is written", () => {
  const env = { OFFRAMP_TUNING_CHUNK_BYTES: "1 MiB" };
  const { status, stdout, stderr } = offramp(["config", "check", "--config", config], { env });
  expect([status, stderr]).toEqual([0, ""]);
  expect(stdout).toMatch(/^tuning.chunk_bytes +1048576 \(1 MiB\) +OFFRAMP_TUNING_CHUNK_BYTES$/m);
  expect(existsSync(join(folder, "state"))).toBe(false);
});

test.each(["lo", "127.0.0.0/8"])("network.listen may be %s", (listen) => {
  expect(check(`network.listen=${listen}`)).toMatchObject({
    findings: [],
    config: { network: { listen: "127.0.0.1" } },
  });
});

test.each([
  ["network.listen=nosuch0", "This machine has: "],
  ["network.fabric=nosuch0", "neither an address"],
  ["pairing.data=10.0.0.0/40", "prefix"],
  ["network.data_port=10000", "make them differ"],
  ["metrics.listen=127.0.0.1:10001", "choose another"],
  [`socket=/${"x".repeat(102)}`, "over 102 bytes"],
  [`socket=${config}`, "not a socket"],
  [`state_dir=${config}/state`, "is a file"],
  ["tls.ca=/nonexistent", "does not exist"],
])("%s is an error", (flag, why) => {
  const [key] = flag.split("=");
  const message = expect.stringMatching(new RegExp(`^--set: ${key} .*${why}`));
  expect(check(flag).findings).toMatchObject([{ severity: "error", key, message }]);
});

test("an address that has yet to appear is a warning", () => {
  expect(check("network.fabric=2001:db8::/64").findings).toMatchObject([
    { severity: "warning", key: "network.fabric" },
  ]);
});

test("an agent refuses with the same words as the check, which reports every fault", () => {
  const flags = ["--config", config, "--role", "dpu", "--set", "network.fabric=nosuch0"];
  const checked = offramp(["config", "check", "--json", ...flags]);
  const { ok, findings } = JSON.parse(checked.stdout);
  expect([checked.status, ok]).toEqual([2, false]);
  expect(findings).toMatchObject([{ key: "network.fabric" }, { key: "tls.cert" }]);
  const started = offramp(["agent", ...flags]);
  expect(started.status).toBe(78);
  for (const { message } of findings) expect(started.stderr).toContain(message);
});
