// Types a line into a real, interactive shell, presses Tab, and reads what the line has become.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { offramp, useFolder } from "./cli.js";

/** What is typed, and what one Tab adds. The folder has one file that starts with "my". */
const CASES = [
  ["offramp topo", "logy"],
  ["offramp certs is", "sue"],
  ["offramp certs issue --hostf", "ile"],
  ["offramp certs issue --hostfile my", "-hosts"],
  ["offramp certs issue --dir status --fo", "rce"],
  ["offramp segments rm --dp", "u"],
  ["offramp bench --type f32 --json ping", "-pong"],
  ["offramp bench barrier --placement a", "ny"],
  ["offramp bench --placement=a", "ny"],
  ["offramp bench barrier ping", ""],
  ["offramp run -n 2 my", "-hosts"],
  ["offramp run -n 2 --unb", "uffered"],
  ["offramp run ./app --unb", ""],
  ["offramp lab -- my", "-hosts"],
  ["offramp completion f", "ish"],
];

/** `start` runs the shell, in a folder whose file `installed` has the script. */
export function testCompletion(shell: string, installed: string, start: string) {
  const folder = useFolder();
  let terminal: ReturnType<typeof spawn>;
  let screen = "";

  beforeAll(() => {
    writeFileSync(join(folder, installed), offramp(["completion", shell]).stdout);
    writeFileSync(join(folder, "my-hosts"), "");
    // Completing must not run the command.
    writeFileSync(join(folder, "offramp"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
    const env = { PATH: `${folder}:/usr/bin:/bin`, HOME: folder, TERM: "dumb" };
    terminal = spawn("script", ["--quiet", "--command", start, "/dev/null"], { cwd: folder, env });
    terminal.stdout!.on("data", (text) => (screen += text));
  });
  afterAll(async () => {
    terminal.kill("SIGKILL");
    await once(terminal, "exit");
  });

  const prompted = () => expect.poll(() => screen).toContain("ready>");
  test.each(CASES)(`${shell} completes "%s" with "%s"`, async (typed, added) => {
    await prompted();
    screen = "";
    // Ctrl-A goes to the start of the line, to make it the arguments of echo.
    terminal.stdin!.write(`${typed}\t\x01echo li''ne: \r`);
    await expect.poll(() => screen).toMatch(/line: .*\r\n[^]*ready>/);
    expect(/line: (.*)/.exec(screen)![1].trim()).toBe(typed + added);
  });
}
