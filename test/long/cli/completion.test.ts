// Needs zsh and fish.
import { describe } from "vitest";
import { testCompletion } from "../../support/completion.js";

const zsh = (load: string) => `echo 'PS1="ready>"; bindkey -e; autoload compinit; ${load}' >.zshrc; exec zsh`;

describe("from fpath", () => testCompletion("zsh", "_offramp", zsh("fpath+=(~); compinit -u")));
describe("sourced", () => testCompletion("zsh", "offramp.zsh", zsh("compinit -u; . ./offramp.zsh")));
describe("from fish_complete_path", () => {
  const init = `set -p fish_complete_path ~; function fish_prompt; echo "ready>"; end`;
  testCompletion("fish", "offramp.fish", `exec fish --init-command '${init}'`);
});
