import { expect, onTestFinished, test } from "vitest";
import { startLab } from "../../../../cli/lab/lab.js";
import { failureOf, joinAll } from "../../../support/cluster.js";
import { freePort } from "../../../support/ports.js";

test("a scrape shows the pairing, what users hold, and how calls ended, with none of their text", async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  const onDpu = `127.0.0.1:${await freePort()}`;
  const lab = await startLab({
    nodes: 1,
    config: (name) => ({ metrics: { listen: name === "host0" ? listen : onDpu } }),
  });
  onTestFinished(() => lab.stop());
  await lab.paired();
  const [{ client, group }] = await joinAll(lab, 1, { name: 'secret"}\nforged 1' });
  const array = await client.allocate(Float32Array, 1000);
  for (let call = 0; call < 3; call++) await group.allreduce(array);
  await failureOf(group.broadcast(array, { root: 7 }));

  const text = await (await fetch(`http://${listen}/metrics`)).text();
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      'offramp_pairings{state="paired"} 1',
      'offramp_pairings{state="unpaired"} 0',
      "offramp_draining 0",
      "offramp_groups 1",
      "offramp_sessions 1",
      "offramp_segment_bytes 4000",
      'offramp_calls_total{collective="allreduce",result="ok"} 3',
      'offramp_call_bytes_total{collective="allreduce",result="ok"} 12000',
      'offramp_calls_total{collective="broadcast",result="INVALID_ARGUMENT"} 1',
      expect.stringMatching(/^process_open_fds \d+/),
    ]),
  );
  expect(text).not.toMatch(/secret|forged/);
  expect((await fetch(`http://${listen}/`)).status).toBe(404);

  await client.pool.put("secret", new Uint8Array(2 ** 20));
  expect((await (await fetch(`http://${onDpu}/metrics`)).text()).match(/^offramp_pool_.*/gm)).toEqual(
    ["up 1", `used_bytes ${2 ** 20}`, `free_bytes ${127 * 2 ** 20}`, "segments 1", "connections 0"].map(
      (line) => `offramp_pool_${line}`,
    ),
  );
});
