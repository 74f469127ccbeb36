// Takes names, addresses and anything that could be a secret out of the report's text.

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Tried in this order at each place in a text. `name` matches any name that is known. */
const patterns = (name: string) => ({
  pem: String.raw`-----BEGIN[^]*?(?:-----END[^-]*-----|$)`,
  // Messages quote the names of groups and jobs, and settings' values.
  quoted: String.raw`"(?:[^"\\]|\\.)*"`,
  path: String.raw`(?<![\w/])(?:\.{0,2}|~)/+[^\s"'\x60,;:()]+`,
  user: String.raw`(?<=\buser |\buid[ :])(?!root\x60)[\w.@$-]*[\w$]|\b[\w.-]+(?=@)`,
  ipv6: String.raw`(?<![\da-f])(?:[\da-f]{0,4}:){2,}(?:\d+(?:\.\d+){3}|[\da-f]{1,4}|(?<=::))`,
  ipv4: String.raw`(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)`,
  // A known name is replaced together with its domain.
  known: String.raw`(?<name>${name})(?:(?:-\w+)*(?:\.[a-z][\w-]*)+)?`,
  // Ids, tokens, and the MAC address in an interface's name.
  opaque: String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])[\da-f]{12,}|(?=[\w+=-]*\d)[\w+=-]{24,}`,
  // Other machines: in a certificate, with a domain, or before a port.
  other: String.raw`(?<=\bthe (?:host|DPU) of )[\w.-]*\w|\b(?!uid:)[a-z][\w-]*(?:(?:\.[a-z][\w-]*)+|(?=:\d+(?![.:]?\w)))`,
});
type Kind = "name" | keyof ReturnType<typeof patterns>;

const TIME_OR_PCI_ADDRESS = /^\w+:\w+:\w+$/;
const HARMLESS_QUOTED = /^"(any|auto|dma|dpu|host|rdma|tcp)"$/;
/** Settings, libraries and units. */
const HARMLESS_DOTTED = /^((jobs|limits|metrics|network|pairing|pool|tls|tuning)\.\w+|lib\w+\.so|offramp[\w-]*\.\w+)$/;

export class Aliases {
  /** By the name in lower case. */
  private readonly known = new Map<string, string>();
  private readonly numbered = new Map<string, Map<string, string>>();
  private readonly names: RegExp;
  private readonly everything: RegExp;

  /** Where two pairs have the same name, the first holds. */
  constructor(names: Iterable<readonly [name: string | undefined, alias: string]>) {
    for (const [name, alias] of names)
      if (name && !this.known.has(name.toLowerCase())) this.known.set(name.toLowerCase(), alias);
    const longestFirst = [...this.known.keys()].sort((a, b) => b.length - a.length);
    const name = String.raw`(?<![a-z\d])(?:${longestFirst.map(escaped).join("|") || "(?!)"})(?![a-z\d])`;
    const kinds = Object.entries(patterns(name)).map(([kind, pattern]) => `(?<${kind}>${pattern})`);
    this.names = new RegExp(name, "gi");
    this.everything = new RegExp(kinds.join("|"), "gi");
  }

  /** For a version, which may look like an address. */
  namesOnly(text: string): string {
    return text.replace(this.names, (name) => this.known.get(name.toLowerCase()) ?? "<name>");
  }

  text(text: string): string {
    return text.replace(this.everything, (match, ...rest: unknown[]) => {
      const groups = rest.at(-1) as Record<Kind, string | undefined>;
      if (groups.name) return this.namesOnly(groups.name);
      if (groups.quoted) return HARMLESS_QUOTED.test(match) ? match : '"<text>"';
      if (groups.path) return "<path>";
      if (groups.user) return "<user>";
      if (groups.ipv4) return this.number("ip", match);
      if (groups.ipv6) return TIME_OR_PCI_ADDRESS.test(match) ? match : this.number("ip", match);
      if (groups.other) return HARMLESS_DOTTED.test(match) ? match : this.number("name", match);
      return "<removed>";
    });
  }

  private number(kind: string, value: string): string {
    const seen = this.numbered.get(kind) ?? new Map<string, string>();
    const alias = seen.get(value.toLowerCase()) ?? `${kind}#${seen.size + 1}`;
    this.numbered.set(kind, seen.set(value.toLowerCase(), alias));
    return alias;
  }
}
