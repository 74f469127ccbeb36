// Joins ranks on a lab's agents, and starts the calls that the serial model describes.
import { readFileSync } from "node:fs";
import type { Lab } from "../../../../../cli/lab/lab.js";
import type { CallResult, Client, Group, JoinOptions } from "../../../../../clients/typescript/index.js";
import { clientOf, uniqueName } from "../../../../support/cluster.js";
import type { Name, Staged, Supply } from "../../../../support/model.js";

export function tlsOf({ tls }: Lab) {
  return { ca: readFileSync(tls.ca), cert: readFileSync(tls.cert), key: readFileSync(tls.key) };
}

function agentNamed(lab: Lab, name: string) {
  return lab.nodes.flatMap(({ host, dpus }) => [host, ...dpus]).find((agent) => agent.name === name)!;
}

/**
 * Where a rank is, in words: its agent's name, then "remote" if it connects over TCP, and "on-host" if its
 * collectives are to run there. For instance "host1 on-host".
 */
export type Location = string;

export interface Member {
  client: Client;
  group: Group;
  /** Memory from `allocate`. It lasts until the next `reset`. */
  allocated: Supply;
}

/** The clients of one test. Ranks with the same agent and transport share one. */
export class TestClients {
  private readonly clients = new Map<string, Promise<Omit<Member, "group">>>();
  private readonly used = new Map<Client, number>();

  constructor(
    private readonly lab: Lab,
    private readonly arenaBytes = 2 ** 20,
  ) {}

  join(locations: Location[], options: JoinOptions = {}): Promise<Member[]> {
    const shared = { name: uniqueName(), size: locations.length, rendezvous: this.lab.rendezvous, timeoutMs: 60_000 };
    return Promise.all(
      locations.map(async (location, rank) => {
        const [agent, ...traits] = location.split(" ");
        const { client, allocated } = await this.connect(agent, traits.includes("remote"));
        const placement = traits.includes("on-host") ? "host" : "dpu";
        return { client, allocated, group: await client.joinGroup({ ...shared, rank, placement, ...options }) };
      }),
    );
  }

  reset() {
    this.used.clear();
  }

  private connect(name: string, remote: boolean) {
    const { socket, address } = agentNamed(this.lab, name);
    const key = remote ? address : socket;
    const open = async () => {
      const client = await clientOf(remote ? { address, tls: tlsOf(this.lab) } : { socket });
      const { buffer } = await client.allocate(Uint8Array, this.arenaBytes);
      const allocated = (bytes: number) => {
        const start = this.used.get(client) ?? 0;
        this.used.set(client, start + 8 * Math.ceil(bytes / 8));
        return new Uint8Array(buffer, start, bytes);
      };
      return { client, allocated };
    };
    if (!this.clients.has(key)) this.clients.set(key, open());
    return this.clients.get(key)!;
  }
}

export const start = ({ group }: Member, name: Name, { buffer, options }: Staged): Promise<CallResult> =>
  group[name](buffer, options);

/** Runs a check, and says in its error what was being checked. */
export function about(subject: unknown, check: () => void) {
  try {
    check();
  } catch (cause) {
    throw new Error(`${(cause as Error).message}, in ${JSON.stringify(subject)}`, { cause });
  }
}
