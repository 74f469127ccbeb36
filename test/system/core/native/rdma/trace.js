// Traces what the guest's kernel is asked to do. Soft-RoCE accepts many options and ignores them, so only a trace shows
// them.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { run } from "./support.js";

const TRACING = "/sys/kernel/tracing";

/** By the registers that hold each function's arguments. */
const PROBES = {
  pin: "rdma_rxe:rxe_reg_user_mr length=%dx:u64 access=%r8:u32",
  unpin: "ib_uverbs:ib_umem_release length=+24(%di):u64",
  cq: "rdma_rxe:rxe_create_cq vector=+4(%si):u32",
  copy: "rdma_rxe:rxe_mr_copy length=%cx:u32 outward=%r8:u32",
};

/** As in infiniband/verbs.h. */
export const ACCESS = { remoteWrite: 2, remoteRead: 4, relaxed: 1 << 20 };

/** Setting up the probes takes seconds in an emulated machine, so it comes before any link is up. */
export function start() {
  run("mount", "-t", "tracefs", "tracing", TRACING);
  for (const [name, probe] of Object.entries(PROBES))
    appendFileSync(`${TRACING}/kprobe_events`, `p:${name} ${probe}\n`);
}

/** Runs `work` with a function that lists the events so far, each with its thread and its numeric fields. */
export async function tracing(name, work) {
  const event = `${TRACING}/events/${name in PROBES ? "kprobes" : "rdma_cma"}/${name}`;
  const events = () =>
    readFileSync(`${TRACING}/trace`, "utf8")
      .split("\n")
      .filter((line) => line.includes(` ${name}: `))
      .map((line) => ({
        thread: Number(/-(\d+) +\[/.exec(line)[1]),
        ...Object.fromEntries([...line.matchAll(/ (\w+)=(\d+)\b/g)].map(([, key, value]) => [key, Number(value)])),
      }));
  writeFileSync(`${TRACING}/trace`, "");
  writeFileSync(`${event}/enable`, "1");
  try {
    return await work(events);
  } finally {
    writeFileSync(`${event}/enable`, "0");
  }
}
