// Completion scripts, made from the commands' definitions. Each holds a table, so that a Tab starts no Node.
import type { Command } from "commander";
import { quote } from "./shell.js";

/** A word to offer, and what it means. */
type Candidate = [word: string, meaning: string];

const plain = (choices: string[] = []): Candidate[] => choices.map((choice) => [choice, ""]);

/**
 * For a command such as `offramp certs`, the keys are:
 *   "offramp certs"        its subcommands, or the choices of its first argument
 *   "offramp certs -"      its flags
 *   "offramp certs --dir"  the choices of a flag that takes a value
 *   "offramp certs ..."    present if its arguments are another program's command line
 * Where there is nothing to offer, the shell offers file names.
 */
function tableOf(command: Command, key: string): [key: string, Candidate[]][] {
  const help = command.createHelp();
  const subcommands = help.visibleCommands(command).filter((one) => command.commands.includes(one));
  const flags = help
    .visibleOptions(command)
    .flatMap((option) => [option.short, option.long].flatMap((flag) => (flag ? { flag, option } : [])));
  const [first, last] = [command.registeredArguments[0], command.registeredArguments.at(-1)];
  const operands = subcommands.map((one): Candidate => [one.name(), help.subcommandDescription(one)]);
  const table: [string, Candidate[]][] = [
    [key, [...operands, ...plain(first?.argChoices)]],
    [`${key} -`, flags.map(({ flag, option }) => [flag, option.description])],
  ];
  for (const { flag, option } of flags) if (option.required) table.push([`${key} ${flag}`, plain(option.argChoices)]);
  if (last?.variadic && ["command", "program"].includes(last.name())) table.push([`${key} ...`, []]);
  for (const one of subcommands) {
    for (const name of [one.name(), ...one.aliases()]) table.push(...tableOf(one, `${key} ${name}`));
  }
  return table;
}

const quoteForFish = (text: string): string => `'${text.replace(/['\\]/g, "\\$&")}'`;

/** For bash and zsh. `_offramp_find CURRENT EARLIER...` leaves the candidates in the array `found`. */
function finder(program: Command, format: (candidate: Candidate) => string): string {
  const cases = tableOf(program, "offramp").map(
    ([key, candidates]) => `    ${quote(key)}) found=(${candidates.map(format).map(quote).join(" ")}) ;;`,
  );
  return `_offramp_table() {
  case $1 in
${cases.join("\n")}
    *) found=(); return 1 ;;
  esac
}

_offramp_find() {
  local current=$1 key=offramp flag='' operand='' word
  shift
  for word in "$@"; do
    if [[ -n $flag ]]; then [[ $word == '=' ]] || flag=''
    elif [[ $word == -- ]]; then found=(); return
    elif [[ $word == -?* ]]; then _offramp_table "$key $word" && flag=$word
    elif [[ -z $operand ]] && _offramp_table "$key $word -"; then key="$key $word"
    elif _offramp_table "$key ..."; then return
    else operand=$word
    fi
  done
  if [[ -n $flag ]]; then _offramp_table "$key $flag"
  elif [[ $current == -* ]]; then _offramp_table "$key -"
  elif [[ -z $operand ]]; then _offramp_table "$key"
  else found=()
  fi
}`;
}

const bash = (program: Command): string => `# bash completion for offramp
${finder(program, ([word]) => word)}

_offramp() {
  local current=$2 earlier=("\${COMP_WORDS[@]:1:COMP_CWORD-1}") found word
  _offramp_find "$current" "\${earlier[@]}"
  COMPREPLY=()
  for word in "\${found[@]}"; do
    if [[ $word == "$current"* ]]; then COMPREPLY+=("$word"); fi
  done
}

complete -o bashdefault -o default -F _offramp offramp`;

const zsh = (program: Command): string => `#compdef offramp
${finder(program, ([word, meaning]) => word.replaceAll(":", "\\:") + (meaning && `:${meaning}`))}

_offramp() {
  local -a found earlier=("\${(@)words[2,CURRENT-1]}")
  if compset -P 1 '--*='; then earlier+=("\${IPREFIX%=}"); fi
  _offramp_find "$PREFIX" "\${earlier[@]}"
  _describe offramp found || _files
}

# It is either loaded from fpath at the first Tab, or sourced.
if [[ $funcstack[1] == _offramp ]]; then _offramp "$@"; else compdef _offramp offramp; fi`;

function fish(program: Command): string {
  const cases = tableOf(program, "offramp").map(([key, candidates]) => {
    const print = `printf '%s\\t%s\\n' ${candidates.flat().map(quoteForFish).join(" ")}`;
    return `        case ${quoteForFish(key)}\n            ${candidates.length > 0 ? print : "true"}`;
  });
  return `# fish completion for offramp
function __offramp_table
    switch $argv[1]
${cases.join("\n")}
        case '*'
            return 1
    end
end

function __offramp_find
    set -l key offramp
    set -l flag
    set -l operand
    set -l current (commandline -ct)
    for word in (commandline -opc)[2..] (string replace -rf -- '^(--[^=]+)=.*' '$1' $current)
        if set -q flag[1]
            set flag
        else if test "$word" = --
            return
        else if string match -qr -- '^-.' $word
            __offramp_table "$key $word" >/dev/null; and set flag $word
        else if not set -q operand[1]; and __offramp_table "$key $word -" >/dev/null
            set key "$key $word"
        else if __offramp_table "$key ..."
            return
        else
            set operand $word
        end
    end
    if set -q flag[1]
        set -l joined (string match -r -- '^--[^=]+=' $current)
        __offramp_table "$key $flag" | string replace -r -- '^' "$joined"
    else if string match -q -- '-*' $current
        __offramp_table "$key -"
    else if not set -q operand[1]
        __offramp_table $key
    end
end

complete -c offramp -f -n '__offramp_find | string length -q' -a '(__offramp_find)'`;
}

export const COMPLETIONS = { bash, zsh, fish };
