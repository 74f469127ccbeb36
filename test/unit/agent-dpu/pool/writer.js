// Uses a pool until it is killed, and prints each step before and after running it. See crashes.ts.
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Pool } from "../../../../dist/agent-dpu/pool/pool.js";
import { contentOf, fill } from "./content.js";

const { settings, plans } = JSON.parse(process.argv[2]);
const say = (...words) => writeSync(1, `${JSON.stringify(words)}\n`);

async function perform(pool, user, { action, version, length }) {
  const old = pool.list().find((segment) => segment.user === user);
  if (action === "remove") {
    say("begin", user, { action });
    return old && pool.remove(user, "a");
  }
  if (action !== "put") length = old?.length ?? length;
  say("begin", user, { action, version, length });
  const open = action === "put" ? await pool.draft(user, "a", length) : await pool.open({ user, name: "a", length });
  if (action === "put") {
    fill(open, contentOf(version, length));
    return open.commit().finally(open.close);
  }
  open.region.view(0, length).set(contentOf(version, length));
  say("written", user);
  await sleep(action === "hold" ? 60_000 : version % 5);
  await open.flush().finally(open.close);
}

say("opening");
const pool = await Pool.open(settings);
say("opened");
await Promise.all(
  Object.entries(plans).map(async ([user, plan]) => {
    for (const step of plan) {
      await perform(pool, user, step);
      say("done", user);
    }
  }),
);
