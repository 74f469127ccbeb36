// The hosts that a job and its spawned jobs may use. Resolves a command's info keys `host`, `side` and `per_node`.
import { Side, type GetStatusResponse, type JobCommand, type JobHost } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { quoted } from "../platform/text.js";
import { sum, type Demand, type Place } from "./placement.js";

const DISCOVERY_FAN_OUT = 64;
const SIDES = new Map([
  ["host", Side.HOST],
  ["dpu", Side.DPU],
]);

export class Hosts {
  /** Hosts and DPUs by lower-case name. Only a DPU's entry has `dpu` set. */
  private readonly known = new Map<string, Omit<Place, "side">>();

  constructor(
    private readonly hosts: readonly JobHost[],
    private readonly statusAt: (address: string) => Promise<GetStatusResponse>,
  ) {
    for (const host of hosts) this.known.set(host.name.toLowerCase(), { host });
  }

  /** The total of the hosts' slots, or 0 if no host has slots. */
  get slots(): number {
    const slots = this.hosts.map((host) => host.slots);
    return slots.some((count) => count !== undefined)
      ? Math.min(sum(slots.map((count) => count ?? 1)), 2 ** 31 - 1)
      : 0;
  }

  async demands(commands: readonly JobCommand[]): Promise<Demand[]> {
    const lists = new Map<string, Place[]>();
    const demands: Demand[] = [];
    for (const { processes, info } of commands) {
      const names = (info.host ?? info.hosts ?? "").split(/[\s,]+/).filter(Boolean);
      const side = readSide(info.side);
      const key = `${side ?? (names.length > 0 ? "" : Side.HOST)} ${names.join()}`;
      if (!lists.has(key)) lists.set(key, await this.places(names, side));
      demands.push({ processes, places: lists.get(key)!, perNode: readPerNode(info.per_node) });
    }
    return demands;
  }

  private async places(names: string[], side: Side | undefined): Promise<Place[]> {
    if (names.length === 0) return this.hosts.map((host) => ({ host, side: side ?? Side.HOST }));
    await this.discoverNames(() => names.every((name) => this.known.has(name.toLowerCase())));
    return names.map((name) => {
      const found = this.known.get(name.toLowerCase());
      if (!found)
        throw new OfframpError("NOT_FOUND", `${quoted(name)} is none of the job's hosts, nor a DPU of theirs`);
      if (found.dpu && side === Side.HOST) throw invalid(`${quoted(name)} is a DPU, and the side asked for is host`);
      return { ...found, side: found.dpu ? Side.DPU : (side ?? Side.HOST) };
    });
  }

  /** Asks the hosts for their own names and their DPUs', until `enough`. Hosts that do not answer are skipped. */
  private async discoverNames(enough: () => boolean): Promise<void> {
    const learn = (name: string | undefined, place: Omit<Place, "side">): void => {
      if (name && !this.known.has(name.toLowerCase())) this.known.set(name.toLowerCase(), place);
    };
    const ask = async (host: JobHost): Promise<void> => {
      const { agent, pairings } = await this.statusAt(host.address);
      learn(agent?.node, { host });
      for (const { name, side } of [agent, ...pairings.map(({ peer }) => peer)].flatMap((each) => each ?? [])) {
        learn(name, side === Side.DPU ? { host, dpu: name } : { host });
      }
    };
    for (let next = 0; next < this.hosts.length && !enough(); next += DISCOVERY_FAN_OUT) {
      await Promise.allSettled(this.hosts.slice(next, next + DISCOVERY_FAN_OUT).map(ask));
    }
  }
}

function readSide(text: string | undefined): Side | undefined {
  const side = SIDES.get(text?.trim().toLowerCase() ?? "");
  if (text && !side) throw invalid(`the side is ${quoted(text)}; write host or dpu`);
  return side;
}

function readPerNode(text: string | undefined): number | undefined {
  if (!text) return undefined;
  if (/^\s*[1-9]\d{0,8}\s*$/.test(text)) return Number(text);
  throw invalid(`per_node is ${quoted(text)}; write a whole number from 1 up`);
}
