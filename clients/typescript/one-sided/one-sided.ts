// Implements the one-sided methods of Group.
import { RankHealth } from "../../../common/api.js";
import { checkQueue } from "../../../common/calls/one-sided.js";
import type { WaitOptions } from "../types.js";
import { WAIT_OPTIONS, remoteOf, uint32, waitOf, wordOf } from "./arguments.js";
import type { Channel } from "./channel.js";
import { Queue } from "./queue.js";
import { Segment } from "./segment.js";
import { Segments } from "./segments.js";
import type * as Api from "./types.js";

const SEND_OPTIONS = new Set([...WAIT_OPTIONS, "to"]);

const healthOf = (health: RankHealth): Api.Health =>
  health === RankHealth.HEALTHY ? "healthy" : health === RankHealth.LEFT ? "left" : "lost";

export class OneSided {
  readonly segments: Segments;
  private readonly queues: Queue[] = [];

  constructor(readonly channel: Channel) {
    this.segments = new Segments(channel);
  }

  queue(id: number): Queue {
    checkQueue((id = uint32("the queue's number", id)));
    return (this.queues[id] ??= new Queue(this.channel, id));
  }

  async atomic(word: Api.Remote, operand: bigint | number, compare?: { expected: bigint | number }): Promise<bigint> {
    const atomic = {
      ...remoteOf(word),
      operand: wordOf("the value", operand),
      expected: compare && wordOf("the expected value", compare.expected),
    };
    const { old } = await this.channel.ask({ $case: "atomic", atomic });
    return new DataView(old.buffer, old.byteOffset).getBigUint64(0, true);
  }

  async send(message: Api.Local, options: WaitOptions & { to: number }): Promise<void> {
    const fields = { timeoutMs: waitOf(options, SEND_OPTIONS), rank: uint32("to", options.to) };
    const { local, region } = Segment.localOf(this.channel, message);
    try {
      await this.channel.ask({ $case: "passiveSend", passiveSend: { local, ...fields } }, options.signal);
    } finally {
      region?.release();
    }
  }

  async receive(room: Api.Local, options: WaitOptions): Promise<Api.PassiveMessage> {
    const timeoutMs = waitOf(options);
    const { local, region } = Segment.localOf(this.channel, room);
    try {
      const op = { $case: "passiveReceive", passiveReceive: { local, timeoutMs } } as const;
      const { sender, length } = await this.channel.ask(op, options.signal);
      region?.binding.check?.();
      return { from: sender, bytes: length };
    } finally {
      region?.release();
    }
  }

  async health(): Promise<Api.Health[]> {
    return (await this.channel.ask({ $case: "getHealth", getHealth: {} })).health.map(healthOf);
  }
}
