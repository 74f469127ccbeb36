// The names of MPI_Publish_name. All jobs that one user starts at one head share them. A name is removed when the
// launch that published it ends.
import { MAX_TEXT_LENGTH } from "../../common/limits.js";
import { MAX_NAMES, MAX_PORT_BYTES, exhausted } from "./limits.js";

export class Names {
  private readonly entries = new Map<string, { port: string; owner: object }>();

  /** False if the name is taken. */
  publish(name: string, port: string, owner: object): boolean {
    if (name.length > MAX_TEXT_LENGTH || port.length > MAX_PORT_BYTES) {
      throw exhausted(`a name has at most ${MAX_TEXT_LENGTH} characters, and its port ${MAX_PORT_BYTES}`);
    }
    if (this.entries.has(name)) return false;
    if (this.entries.size >= MAX_NAMES) throw exhausted(`a user may publish at most ${MAX_NAMES} names`);
    this.entries.set(name, { port, owner });
    return true;
  }

  unpublish(name: string): boolean {
    return this.entries.delete(name);
  }

  lookup(name: string): string | undefined {
    return this.entries.get(name)?.port;
  }

  forget(owner: object): void {
    for (const [name, entry] of this.entries) if (entry.owner === owner) this.entries.delete(name);
  }
}
