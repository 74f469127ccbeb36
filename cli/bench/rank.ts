// The program of a rank that `benchInLab` starts. It reports over its IPC channel, and ends when that closes.
import { type JoinOptions, connect } from "../../clients/typescript/index.js";
import type { Failure } from "../../common/api.js";
import { toFailure } from "../../common/errors.js";
import { measure } from "./measure.js";
import type { Report, Row, Settings, Setup } from "./settings.js";

export interface Assignment {
  readonly socket: string;
  readonly join: JoinOptions;
  readonly settings: Settings;
}

export interface RankMessage {
  readonly setup?: Setup;
  readonly row?: Row;
  readonly report?: Report;
  readonly failure?: Failure;
}

const send = (message: RankMessage): void => void process.send!(message);

process.on("disconnect", () => process.exit());
if (!process.connected) process.exit();

// The session stays open after a failure. Otherwise the other ranks could report PEER_LOST before this rank reports
// why.
try {
  const { socket, join, settings } = JSON.parse(process.argv[2]!) as Assignment;
  const listener = { setup: (setup: Setup) => send({ setup }), row: (row: Row) => send({ row }) };
  send({ report: await measure(await connect({ socket }), socket, join, settings, join.rank === 0 ? listener : {}) });
} catch (error) {
  send({ failure: toFailure(error) });
}
