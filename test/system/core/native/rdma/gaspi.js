// The GASPI examples, on the agents that agents.js has started.
import assert from "node:assert/strict";
import { assertHalo } from "../../../../support/halo.js";
import { host0, host1 } from "./agents.js";
import { allEnded, startRanks } from "./programs.js";
import { bytesOverTcp } from "./support.js";

const PROGRAMS = ["halo", "halo-fortran"];
/** Enough for the heat that crosses between the two ranks to show in the mean. */
const STEPS = 40;
const HALO_BYTES = 2 * 8192 * STEPS;
/** The programs name the libraries in the cache, which the guest may not see. */
const env = { LD_PRELOAD: "/guest/libofframp.so.1 /guest/libofframp-gaspi.so" };

const start = (program, steps) => startRanks([host0, host1], program, `${steps}`, () => ({ env }));

export async function halo() {
  for (const program of PROGRAMS) {
    const before = bytesOverTcp();
    assertHalo((await allEnded(start(program, STEPS)))[0], STEPS);
    assert.ok(bytesOverTcp() - before < HALO_BYTES / 2, `${bytesOverTcp() - before} bytes went over TCP`);
  }
}

export async function killedRank() {
  for (const program of PROGRAMS) {
    const [survivor, victim] = start(program, 1e9);
    await survivor.said("2 ranks");
    process.kill(victim.pid, "SIGKILL");
    await victim.ended("SIGKILL");
    assert.match(await survivor.ended(1), /PEER_LOST: .*rank 1/);
  }
}
