// Man pages: one for each command, from its definition, and offramp.toml(5), from the sample settings.
import type { Command } from "commander";

/** `file` is the page's name with its section, such as offramp-certs.1. */
export interface Page {
  file: string;
  roff: string;
}

/** Printed at the foot of every page. `date` is YYYY-MM-DD. */
export interface Edition {
  version: string;
  date: string;
}

const SETTINGS = "offramp.toml";

/** Escapes text so that commands can be copied from a page, and no line is read as a roff request. */
const escape = (text: string): string =>
  text
    .replaceAll("\\", "\\e")
    .replaceAll("-", "\\-")
    .replaceAll("'", "\\(aq")
    .replaceAll("`", "\\(ga")
    .replaceAll("~", "\\(ti")
    .replace(/[^\0-\x7f]/gu, (char) => `\\[u${char.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}]`)
    .replace(/^\./gm, "\\&.");

const bold = (text: string): string => `\\fB${escape(text)}\\fR`;

/** Text in backquotes becomes bold. Lines are wrapped, as mandoc's lint rejects long ones. */
const prose = (text: string): string =>
  escape(text.replace(/\s+/g, " ").trim())
    .replace(/\\\(ga(.*?)\\\(ga/g, "\\fB$1\\fR")
    .replace(/(.{1,72}|\S+)(?: |$)/g, "$1\n")
    .replace(/^\./gm, "\\&.")
    .trimEnd();

const sentence = (text: string): string => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
const item = (term: string, text: string): string[] => [".TP", bold(term), prose(text) || "\\&"];
const verbatim = (text: string): string[] => [".nf", escape(text), ".fi"];
const section = (title: string, lines: string[]): string[] => (lines.length > 0 ? [`.SH ${title}`, ...lines] : []);
const seeAlso = (files: string[]): string[] =>
  section("SEE ALSO", [files.map((file) => escape(file).replace(/(.*)\.(\d)$/, ".BR $1 ($2)")).join(",\n")]);

function page(name: string, number: number, summary: string, { version, date }: Edition, body: string[]): Page {
  const head = `.TH ${name.toUpperCase()} ${number} ${date} "Offramp ${version}" "Offramp Manual"`;
  // Hyphenation would break flags and paths.
  const lines = [head, ".nh", ".ad l", ".SH NAME", prose(`${name} - ${summary}`), ...body];
  return { file: `${name}.${number}`, roff: `${lines.join("\n")}\n` };
}

/** The text that `addHelpText` added. Commander has no getter for it, so this captures the printed help. */
function textAfterHelp(command: Command): string {
  const before = { ...command.configureOutput() };
  let printed = "";
  command.configureOutput({ writeOut: (text) => void (printed += text) }).outputHelp();
  command.configureOutput(before);
  return printed.split(command.helpInformation()).at(-1)!.trim();
}

const nameOf = (command: Command): string => (command.parent ? `${nameOf(command.parent)}-` : "") + command.name();

export function commandPages(command: Command, edition: Edition): Page[] {
  const help = command.createHelp();
  const subcommands = help.visibleCommands(command).filter((one) => command.commands.includes(one));
  const options = help.visibleOptions(command);
  const groups = [...new Set(options.map((option) => option.helpGroupHeading))];
  const optionsOf = (heading: string | undefined): string[] => [
    ...(groups.length > 1 ? [`.SS ${escape(heading?.replace(/:$/, "") ?? "Others")}`] : []),
    ...options
      .filter((option) => option.helpGroupHeading === heading)
      .flatMap((option) => item(option.flags, help.optionDescription(option))),
  ];
  const after = textAfterHelp(command);
  const examples = /^Examples?:\n(.*)/s.exec(after)?.[1]!.replace(/^ {2}/gm, "");
  const related = command.parent ? [`${nameOf(command.parent)}.1`] : [];
  const summary = help.subcommandDescription(command).replace(/\.$/, "");
  const own = page(nameOf(command), 1, summary, edition, [
    ...section("SYNOPSIS", [help.commandUsage(command).split(/\n\s*/).map(prose).join("\n.br\n")]),
    ...section("DESCRIPTION", [prose(sentence(command.description()))]),
    ...section(
      "COMMANDS",
      subcommands.flatMap((one) => item(`${nameOf(one)}(1)`, help.subcommandDescription(one))),
    ),
    ...section(
      "ARGUMENTS",
      help.visibleArguments(command).flatMap((one) => item(one.name(), help.argumentDescription(one))),
    ),
    ...section("OPTIONS", groups.flatMap(optionsOf)),
    ...section(examples ? "EXAMPLES" : "NOTES", after ? verbatim(examples ?? after) : []),
    ...section(
      "FILES",
      command.parent ? [] : item("/usr/share/doc/offramp/", "The manual. /usr/lib/offramp/README.md lists its pages."),
    ),
    ...seeAlso([...related, `${SETTINGS}.5`]),
  ]);
  return [own, ...subcommands.flatMap((one) => commandPages(one, edition))];
}

/** In the sample, a paragraph is an optional [table], comments, and the "#key = value" lines that they explain. */
export function settingsPage(sample: string, edition: Edition): Page {
  const [, ...paragraphs] = sample.trim().split("\n\n");
  const keys = paragraphs.flatMap((paragraph) => {
    const all = (pattern: RegExp): string[] => [...paragraph.matchAll(pattern)].map((match) => match[1]!);
    const comment = all(/^# (.*)/gm).join(" ");
    const settings = all(/^#(\w.*)/gm).map(bold);
    const text = prose(comment.replace(/For example:$/, "The value shown is an example."));
    return [
      ...all(/^(\[.*\])$/gm).map((table) => `.SS ${table}`),
      ...settings.flatMap((setting, index) => [index === 0 ? ".TP" : ".TQ", setting]),
      text || "\\&",
    ];
  });
  const about = `The settings of a host's or a DPU's agent, in TOML. Every key is optional, and is shown with its default.
    After a change, run \`offramp config check\`, and restart the agent.`;
  return page(SETTINGS, 5, "settings of an Offramp agent", edition, [
    ...section("SYNOPSIS", [escape(`/etc/offramp/${SETTINGS}`)]),
    ...section("DESCRIPTION", [prose(about)]),
    ...section("KEYS", keys),
    ...seeAlso(["offramp.1", "offramp-agent.1", "offramp-config-check.1"]),
  ]);
}
