import { expect, test } from "vitest";
import { OOB_FABRIC_WARNING, OOB_WARNING, TMFIFO_WARNING } from "../../../../core/api/pairing.js";
import { DPU_METRICS, dpusMissing, samplesOf } from "../../../../core/api/metrics/readings.js";
import { GetStatusResponse, PairingState, Side } from "../../../../common/api.js";

const { PAIRED, DEGRADED, UNPAIRED } = PairingState;
const peer = { id: "0123456789", name: "localhost", load: { cpuPercent: 25 } };
const dpu = (more: object = {}) => ({ state: PAIRED, link: "tcp", streamOpen: true, loadAgeSeconds: 1, peer, ...more });
const host = (pairings: object[], cards = 1) =>
  GetStatusResponse.fromPartial({ agent: { side: Side.HOST, cards: Array(cards).fill({}) }, pairings });
const read = (name: string, ...pairings: object[]) =>
  samplesOf(DPU_METRICS.find((metric) => metric.name === `dpu_${name}`)!.read(host(pairings)));
const LABELS = { dpu: "localhost", dpu_id: "01234567" };

test.each([
  ["is frozen", { loadAgeSeconds: 10 }],
  ["has lost its pairing link", { state: DEGRADED, streamOpen: false }],
  ["is refused", { state: UNPAIRED, streamOpen: false, loadAgeSeconds: undefined }],
])("a DPU that %s has no readings", (_, change) => {
  expect([read("up", dpu()), read("cpu_busy_ratio", dpu())]).toEqual([[[LABELS, 1]], [[LABELS, 0.25]]]);
  expect([read("up", dpu(change)), read("cpu_busy_ratio", dpu(change))]).toEqual([[[LABELS, 0]], []]);
});

test("DPUs of one name are told apart, a clone is not added to its original, and labels are bounded", () => {
  const others = [{ ...peer, id: "other" }, peer, { ...peer, name: "\n".repeat(999) }].map((peer) => dpu({ peer }));
  expect(read("up", dpu(), ...others)).toEqual([
    [LABELS, 1],
    [{ ...LABELS, dpu_id: "other" }, 1],
    [{ ...LABELS, dpu: expect.stringMatching(/^.{64}$/) }, 1],
  ]);
});

test("slow ports are named", () => {
  const port = (warning: string) => read("data_link_info", dpu({ warnings: [warning] }))[0][0].port;
  expect([TMFIFO_WARNING, OOB_WARNING, OOB_FABRIC_WARNING].map(port)).toEqual(["tmfifo", "oob", "data"]);
  expect(read("fabric_on_oob", dpu({ warnings: [OOB_FABRIC_WARNING] }))).toEqual([[LABELS, 1]]);
});

test.each([
  ["no card", 0, [], 0],
  ["a card that has never called", 1, [], 1],
  ["a degraded DPU", 1, [DEGRADED], 0],
  ["a replaced card", 1, [UNPAIRED, PAIRED], 0],
  ["further cards with no agent", 8, [PAIRED], 0],
  ["one of two lost", 2, [UNPAIRED, PAIRED], 1],
  ["a lost DPU that the PCI bus does not show", 0, [UNPAIRED], 1],
])("DPUs missing, with %s", (_, cards, states, missing) => {
  expect(
    dpusMissing(
      host(
        states.map((state) => dpu({ state })),
        cards,
      ),
    ),
  ).toBe(missing);
});
