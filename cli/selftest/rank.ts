// The program of a rank that a host agent starts. It reports over its IPC channel, and ends when that closes.
import { system } from "../../core/native/system.js";
import { toFailure } from "../../common/errors.js";
import type { SelftestRankOptions } from "../../common/agents/selftest.js";
import { runSuite, type Send } from "./suite.js";

const send: Send = (body) => void process.send!(body);

process.on("disconnect", () => process.exit());
if (!process.connected) process.exit();

try {
  // Undoes the short time slice inherited from the agent, which ordinary ranks do not have.
  system().setTimeSlice(0);
  await runSuite(JSON.parse(process.argv[2]!) as SelftestRankOptions, send);
  // Messages go out in order, so the results have gone once this one has.
  process.send!(null, undefined, undefined, () => process.exit());
} catch (error) {
  send({ $case: "failure", failure: toFailure(error) });
}
