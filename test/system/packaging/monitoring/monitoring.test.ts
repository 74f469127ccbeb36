// The alert rules and the dashboard, against promtool and a real Prometheus that scrapes a lab on loopback.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startLab, type Lab } from "../../../../cli/lab/lab.js";
import { packagePath } from "../../../../common/versions.js";
import { expectWorking, groupsOf } from "../../../unit/core/groups/failures/support.js";
import { joinAll } from "../../../support/cluster.js";
import { freePort } from "../../../support/ports.js";
import { FAULTS, HARMLESS, HEALTHY, LAST_MINUTE } from "./alert-cases.js";
import { samples } from "../../../support/samples.js";

const tool = (name: string) => packagePath(".tools/prometheus/usr/bin", name);
const RULES = packagePath("packaging/monitoring/alerts.yml");
const dashboard = JSON.parse(readFileSync(packagePath("packaging/monitoring/dashboard.json"), "utf8"));
const PATIENCE = { timeout: 60_000, interval: 250 };

let lab: Lab;
let stopPrometheus: (() => Promise<unknown>) | undefined;
let [web, host0, host1] = ["", "", ""];

function promtool(words: string[], input = "") {
  const { error, status, stdout, stderr } = spawnSync(tool("promtool"), words, {
    input,
    encoding: "utf8",
    timeout: 90_000,
  });
  expect(error ?? status, stdout + stderr).toBe(0);
}

/** YAML takes JSON. */
function write(name: string, content: object | string) {
  writeFileSync(join(lab.folder, name), typeof content === "string" ? content : JSON.stringify(content));
  return join(lab.folder, name);
}

async function ask(path: string, parameters: Record<string, string> = {}) {
  const answer: any = await (await fetch(`http://${web}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
  expect(answer.error).toBeUndefined();
  return answer.data;
}
const query = async (expression: string): Promise<any[]> => (await ask("query", { query: expression })).result;
const rules = async (): Promise<any[]> => (await ask("rules")).groups.flatMap((group) => group.rules);
const active = async () => (await ask("alerts")).alerts.map(({ labels }) => `${labels.alertname} ${labels.instance}`);

beforeAll(async () => {
  [web, host0, host1] = (await Promise.all([freePort(), freePort(), freePort()])).map((port) => `127.0.0.1:${port}`);
  lab = await startLab({ config: (name) => ({ metrics: { listen: { host0, host1 }[name] } }) });
  await lab.paired();
  // The manual's own configuration, but for its addresses and its pace.
  const config = samples("yaml", "operators/monitoring.md")[0]
    .code.replace(/\S+alerts\.yml/, RULES)
    .replace(/targets: .*/, `targets: ["${host0}", "${host1}"]`);
  const pace = "global: { scrape_interval: 1s, evaluation_interval: 1s }\n";
  const flags = { "config.file": write("prometheus.yml", pace + config), "web.listen-address": web };
  const words = Object.entries({ ...flags, "storage.tsdb.path": join(lab.folder, "tsdb") });
  const prometheus = spawn(
    tool("prometheus"),
    words.map(([flag, value]) => `--${flag}=${value}`),
    { stdio: "ignore", env: {} },
  );
  const ended = once(prometheus, "exit");
  stopPrometheus = () => (prometheus.kill("SIGKILL"), ended);
  await once(prometheus, "spawn");
});
afterAll(async () => {
  await stopPrometheus?.();
  await lab?.stop();
});

test("each alert fires on its fault alone, with a summary and a remedy, and none fires on a healthy cluster", async () => {
  await expect.poll(async () => (await rules()).length, PATIENCE).toBeGreaterThan(0);
  const loaded = await rules();
  expect(new Set(FAULTS.map(([alert]) => alert))).toEqual(new Set(loaded.map(({ name }) => name)));
  for (const { annotations } of loaded) expect(Object.keys(annotations).sort()).toEqual(["remedy", "summary"]);

  const scenario = (name: string, changes: Record<string, string>, firing: string[]) => ({
    name,
    interval: "1m",
    input_series: Object.entries({ ...HEALTHY, ...changes }).map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: `${LAST_MINUTE}m`,
        exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
      },
    ],
  });
  const tests = [
    ...FAULTS.map(([alert, changes]) => scenario(alert, changes, [alert])),
    ...Object.entries(HARMLESS).map(([name, changes]) => scenario(name, changes, [])),
  ];
  promtool(["test", "rules", write("tests.yml", { rule_files: [RULES], evaluation_interval: "5m", tests })]);
});

test("every dashboard query returns data, and no alert is active on a healthy lab", async () => {
  const groups = groupsOf(await joinAll(lab, 2));
  const [, instance] = dashboard.templating.list;
  const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(instance.query)!;
  const instances = async () => (await ask(`label/${label}/values`, { "match[]": selector })).sort();
  await expect.poll(instances, PATIENCE).toEqual([host0, host1].sort());

  const targets = dashboard.panels.flatMap((panel) => panel.targets);
  expect(targets.length).toBeGreaterThan(0);
  for (const { expr } of targets) {
    expect(expr).toContain("$instance");
    const filled = expr.replaceAll("$instance", instance.allValue).replaceAll("$__rate_interval", "1m");
    // A rate needs calls between two scrapes.
    const numbers = () =>
      expectWorking(groups).then(async () => (await query(filled)).filter(({ value }) => isFinite(value[1])));
    await expect.poll(numbers, { ...PATIENCE, message: expr }).not.toEqual([]);
  }

  const since = Date.now();
  const evaluated = ({ health, lastEvaluation }) => health === "ok" && Date.parse(lastEvaluation) > since;
  await expect.poll(async () => (await rules()).every(evaluated), PATIENCE).toBe(true);
  // On a busy machine, a scrape may miss its one second.
  await expect.poll(active, PATIENCE).toEqual([]);
});

test("every metric that a rule or the manual names is in a real scrape, which promtool finds clean", async () => {
  const manual = readFileSync(packagePath("docs/operators/monitoring.md"), "utf8");
  const texts = [...(await rules()).map((rule) => rule.query), manual];
  const scraped = await ask("label/__name__/values");
  for (const name of new Set(texts.join().match(/\bofframp_\w*[a-z]\b/g))) expect(scraped).toContain(name);
  const text = await (await fetch(`http://${host0}/metrics`)).text();
  promtool(["check", "metrics"], `${text.match(/^(# \w+ )?offramp_.*/gm)!.join("\n")}\n`);
});

test("a lost DPU's readings end, and it raises its alert", async () => {
  const named = async () => new Set((await query('{dpu="dpu1"}')).map(({ metric }) => metric.__name__));
  await expect.poll(named, PATIENCE).toContain("offramp_dpu_cpu_busy_ratio");
  await lab.nodes[1].dpu!.stop("SIGKILL");
  await expect
    .poll(named, PATIENCE)
    .toEqual(new Set(["up", "state", "reading_age_seconds"].map((name) => `offramp_dpu_${name}`)));
  await expect.poll(active, PATIENCE).toEqual([`OfframpDpuUnpaired ${host1}`]);
});
