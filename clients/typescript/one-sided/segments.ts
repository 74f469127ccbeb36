// Allocates and creates one rank's segments.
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
  /** Segments whose creation timed out or was cancelled. A repeated `create` resumes the wait. */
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
    const segment = this.unfinished.get(id) ?? (await this.addCollectively(id, options));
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

  /** Sends a refusal if this rank cannot add its segment, so that the other ranks do not wait. */
  private async addCollectively(id: number, options: SegmentOptions & WaitOptions): Promise<Segment> {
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
      const region = channel.share("the array", array);
      return backedBy({ region, bytes: bytesOf("the array", array), owned: false });
    }
    if (bytes === undefined && name === undefined) throw invalid("pass the segment's bytes, or an array for it");
    const length = bytes === undefined ? undefined : byteCount("bytes", bytes);
    if (length === 0) throw invalid("a segment needs at least one byte");
    if (side === "dpu")
      return { place: { $case: "dpu", dpu: { length, name: name === undefined ? name : text("name", name) } } };
    return backedBy(await this.allocateBacking(length!));
  }

  private async allocateBacking(length: number): Promise<Backing> {
    const { memory } = this.channel.connection;
    if (length > constants.MAX_LENGTH) {
      const message = `this Node's arrays hold at most ${constants.MAX_LENGTH} bytes; make several segments, or one on the DPU`;
      throw new OfframpError("RESOURCE_EXHAUSTED", `cannot allocate ${length} bytes: ${message}`);
    }
    const bytes = new Uint8Array(await memory.allocate(length));
    const region = this.channel.expose(bytes, false);
    try {
      // For a remote client, the upload is what allocates the agent's memory.
      await region.binding.upload?.();
    } catch (error) {
      region.release(true);
      throw error;
    }
    return { region, bytes: memory.isShared(bytes.buffer) ? bytes : undefined, owned: true };
  }
}

const backedBy = (backing: Backing): Memory => ({ place: { $case: "memory", memory: backing.region.extent }, backing });
