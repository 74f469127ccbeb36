// Why a rank did not start, in the user's terms.
import { getSystemErrorMap } from "node:util";
import { OfframpError } from "../../../common/errors.js";
import { quoted } from "../../platform/text.js";
import { type Command, StartError } from "./starter.js";

/** Older releases of Node have no name for this errno. */
const ENOEXEC = 8;

export function checkCommand({ program, args, env, cwd }: Command): void {
  const name = Object.keys(env).find((name) => name === "" || name.includes("="));
  if (name !== undefined) throw new OfframpError("INVALID_ARGUMENT", `${quoted(name)} cannot name a variable`);
  const text = [program, cwd, ...args, ...Object.entries(env).flat()].find((text) => text.includes("\0"));
  if (text !== undefined) {
    throw new OfframpError("INVALID_ARGUMENT", `${quoted(text)} holds a NUL, which no program can be given`);
  }
}

/** `stage` is how far the launcher got. */
export function startError({ program, cwd }: Command, stage: string, errno: number): StartError {
  const [code, why] = getSystemErrorMap().get(-errno) ?? [errno === ENOEXEC ? "ENOEXEC" : "EIO", `error ${errno}`];
  const name = quoted(program);
  const unusable = (reason: string) => new StartError("unusable-program", code, `cannot run ${name}: ${reason}`);
  if (stage === "folder") return new StartError("folder", code, `cannot enter the folder ${quoted(cwd)}: ${why}`);
  if (stage === "user") return new StartError("resources", code, `cannot become the user, to run ${name}: ${why}`);
  if (stage === "resources" || ["EAGAIN", "ENOMEM", "EMFILE", "ENFILE"].includes(code)) {
    return new StartError("resources", code, `out of processes, memory or descriptors to run ${name}: ${why}`);
  }
  if (code === "ENOEXEC") return unusable(`it is not a program for ${process.arch}, nor a script that starts with #!`);
  if (code !== "ENOENT") return unusable(why);
  if (stage === "interpreter")
    return unusable("its loader, or what its #! line names, is missing; has it CRLF line ends?");
  const where = program.includes("/") ? "" : " in PATH";
  return new StartError("missing-program", code, `there is no program ${name}${where}`);
}
