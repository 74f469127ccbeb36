// Follows the branches of `lspci -tv`, where a function's bus is written on the bridge above it:
//
//   -[0000:00]-+-02.0-[b1]--+-00.0  Mellanox Technologies ...
//              |            \-00.1  Mellanox Technologies ...
//
// Trees usually arrive through grep, so any line, and with it any parent, may be missing.

interface Bus {
  domain?: string;
  address: string;
  /** The root bus's number, then the slots of the first three bridges above. Empty if the root was not shown. */
  path: string[];
  /** The last slot seen on this bus. */
  slot: string;
  /** Whether the drawing shows that more functions follow on this bus. */
  open: boolean;
}

export interface Leaf {
  bus: string;
  slot: string;
  name: string;
  /** Whether it hangs from a switch below 00:00.0, as a DPU's own network functions do. */
  placedAsOnDpu: boolean;
}

const ROOT = String.raw`\[(?<domain>[0-9a-f]{4,8}):(?<root>[0-9a-f]{2})\]`;
const SLOT = String.raw`(?<slot>[01][0-9a-f]\.[0-7])(?:-\[(?:[0-9a-f]{4}:)?(?<below>[0-9a-f]{2})(?:-[0-9a-f]{2})?\])?`;
const NODE = new RegExp(String.raw`(?<branch>[-+\\|>\x60\s]*-)(?:${ROOT}|${SLOT})`, "gy");

export class TreeReader {
  /** Buses by the column where their functions are drawn, left to right. */
  readonly #columns: { column: number; bus: Bus }[] = [];
  readonly #addresses = new Set<string>();
  #previous?: Bus;
  #unknowns = 0;

  /** Takes the next line, in lower case, and returns the function that it ends in, if any. */
  read(line: string): Leaf | undefined {
    let parent: Bus | undefined;
    for (const node of line.matchAll(NODE)) {
      const { branch = "", domain, root = "", slot, below } = node.groups ?? {};
      if (!slot) {
        parent = this.#bus(domain, root, [root]);
        continue;
      }
      const column = node.index + branch.length;
      const bus = parent ?? this.#continued(column, slot) ?? this.#bus(undefined, undefined, []);
      bus.slot = slot;
      bus.open = branch.endsWith("+-");
      while ((this.#columns.at(-1)?.column ?? -1) >= column) this.#columns.pop();
      this.#columns.push({ column, bus });

      if (below) {
        parent = this.#bus(bus.domain, below, bus.path.length > 0 ? [...bus.path, slot].slice(0, 4) : []);
        continue;
      }
      this.#previous = bus;
      const name = line.slice(node.index + node[0].length);
      if (!/^\s+\S/.test(name)) return undefined;
      const placedAsOnDpu = bus.path.length === 4 && bus.path[0] === "00" && bus.path[1] === "00.0";
      return { bus: bus.address, slot, name, placedAsOnDpu };
    }
    this.#previous = undefined;
    return undefined;
  }

  /** The bus that a line's first slot is on. */
  #continued(column: number, slot: string): Bus | undefined {
    // Another function of the same device is matched without its column, as a web page may have collapsed the spaces.
    const sibling = this.#previous?.slot.startsWith(slot.slice(0, 2)) ? this.#previous : undefined;
    const above = this.#columns.find((entry) => entry.column === column)?.bus;
    return [sibling, above].find((bus) => bus?.open && bus.slot < slot);
  }

  #bus(domain: string | undefined, number: string | undefined, path: string[]): Bus {
    let address = `${domain ?? "0000"}:${number}`;
    // A tree shows each bus once: a repeat is in a domain whose line is missing.
    if (!number || (!domain && this.#addresses.has(address))) address = `unknown-${++this.#unknowns}`;
    this.#addresses.add(address);
    return { domain, address, path, slot: "", open: true };
  }
}
