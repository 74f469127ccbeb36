// How one membership's segments come to be.
import { constants } from "node:buffer";
import type { AddSegment } from "../../../common/api.js";
import { OfframpError, asOfframpError, invalid, toFailure } from "../../../common/errors.js";
import { bytesOf, checkOptions, show, text } from "../arguments.js";
import { checkNotFired } from "../calls.js";
import type { WaitOptions } from "../types.js";
import { WAIT_OPTIONS, byteCount, uint32, waitOf } from "./arguments.js";
import type { Channel } from "./channel.js";
import { Segment, releaseBacking, type Backing } from "./segment.js";
import type { SegmentOptions } from "./types.js";

const SEGMENT_OPTIONS = new Set(["array", "bytes", "side", "name"]);
const CREATE_OPTIONS = new Set([...SEGMENT_OPTIONS, ...WAIT_OPTIONS]);

interface Memory {
  readonly place: AddSegment["place"];
  readonly backing?: Backing;
}

export class Segments {
  /** Those whose creation was given up waiting for. Asking again goes on with it. */
  private readonly unfinished = new Map<number, Segment>();

  constructor(private readonly channel: Channel) {}

  async allocate(id: number, options: SegmentOptions): Promise<Segment> {
    id = uint32("the segment's number", id);
    checkOptions(options, SEGMENT_OPTIONS);
    return await this.add(id, await this.memoryFor(options), false);
  }

  async create(id: number, options: SegmentOptions & WaitOptions): Promise<Segment> {
    id = uint32("the segment's number", id);
    checkOptions(options);
    checkNotFired(options.signal);
    const segment = this.unfinished.get(id) ?? (await this.arrive(id, options));
    const awaitSegment = { segment: id, timeoutMs: waitOf(options, CREATE_OPTIONS) };
    this.unfinished.delete(id);
    try {
      await this.channel.ask({ $case: "awaitSegment", awaitSegment }, options.signal);
      return segment;
    } catch (error) {
      const { code } = asOfframpError(error);
      if (code === "TIMED_OUT" || code === "CANCELLED") this.unfinished.set(id, segment);
      else await segment.delete();
      throw error;
    }
  }

  /** A rank that cannot do its part says so, or the others would wait for it. */
  private async arrive(id: number, options: SegmentOptions & WaitOptions): Promise<Segment> {
    let memory: Memory;
    try {
      waitOf(options, CREATE_OPTIONS);
      memory = await this.memoryFor(options);
    } catch (error) {
      const addSegment = { segment: id, collective: true, refusal: toFailure(error) };
      await this.channel.ask({ $case: "addSegment", addSegment }).catch(() => {});
      throw error;
    }
    return await this.add(id, memory, true);
  }

  private async add(id: number, { place, backing }: Memory, collective: boolean): Promise<Segment> {
    const { channel } = this;
    try {
      const { length, created } = await channel.ask({
        $case: "addSegment",
        addSegment: { segment: id, place, collective },
      });
      return new Segment(channel, id, length, created, backing);
    } catch (error) {
      await releaseBacking(channel, backing);
      throw error;
    }
  }

  private async memoryFor({
    array,
    bytes,
    name,
    side = name === undefined ? "host" : "dpu",
  }: SegmentOptions): Promise<Memory> {
    const { channel } = this;
    channel.calls.checkMember();
    if (side !== "host" && side !== "dpu") throw invalid(`side is ${show(side)}, and must be one of host, dpu`);
    if (side === "host" && name !== undefined) throw invalid("only a segment on the DPU can have a name");
    if (array !== undefined) {
      if (side === "dpu" || bytes !== undefined) throw invalid("pass array alone: it is the segment's memory");
      const lent = channel.share("the array", array);
      return over({ lent, bytes: bytesOf("the array", array), owned: false });
    }
    if (bytes === undefined && name === undefined) throw invalid("pass the segment's bytes, or an array for it");
    const length = bytes === undefined ? undefined : byteCount("bytes", bytes);
    if (length === 0) throw invalid("a segment needs at least one byte");
    if (side === "dpu")
      return { place: { $case: "dpu", dpu: { length, name: name === undefined ? name : text("name", name) } } };
    return over(await this.allocateBacking(length!));
  }

  private async allocateBacking(length: number): Promise<Backing> {
    const { memory } = this.channel.connection;
    if (length > constants.MAX_LENGTH) {
      const message = `this Node's arrays hold at most ${constants.MAX_LENGTH} bytes; make several segments, or one on the DPU`;
      throw new OfframpError("RESOURCE_EXHAUSTED", `cannot allocate ${length} bytes: ${message}`);
    }
    const bytes = new Uint8Array(await memory.allocate(length));
    const lent = this.channel.lend(bytes, false);
    try {
      // From another machine, this is what takes the agent's memory.
      await lent.carrier.upload?.();
    } catch (error) {
      lent.release(true);
      throw error;
    }
    return { lent, bytes: memory.isShared(bytes.buffer) ? bytes : undefined, owned: true };
  }
}

const over = (backing: Backing): Memory => ({ place: { $case: "memory", memory: backing.lent.extent }, backing });
