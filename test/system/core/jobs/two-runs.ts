// Two runs of one program at once, with the default group name, started so that they would mix if they could.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { listGroups } from "../../../../cli/agent-status.js";
import type { Lab } from "../../../../cli/lab/lab.js";
import { packagePath } from "../../../../common/versions.js";
import { compile } from "../../../unit/clients/c/build.js";
import { eventually, hostsOf } from "../../../unit/core/groups/failures/support.js";

// Its arguments are the value to add, and the rank that joins at once. The other rank waits for the file `go`.
// With COPY_RANK it is a wrapper that renames its launcher's variables, and closes the PMI socket.
const RANK_SCRIPT = `
  here=$(dirname "$0") rank=\${OMPI_COMM_WORLD_RANK:-\${PMI_RANK:-\${PMI_ID:-$SLURM_PROCID}}}
  [ "$rank" = "$2" ] || timeout 80 sh -c 'until [ -e "$0" ]; do sleep 0.05; done' "$here/go"
  if [ -n "$COPY_RANK" ]; then
    export RANK=$rank WORLD_SIZE=2
    [ -z "$PMI_FD" ] || eval "exec $PMI_FD>&-"
  fi
  if [ "$rank" = 0 ]; then "$here/sum" "$1"; else node "${packagePath("test/system/core/jobs/sum.js")}" "$1"; fi`;

export async function prepareTwoRuns(folder: string): Promise<void> {
  writeFileSync(join(folder, "rank.sh"), RANK_SCRIPT);
  await compile(folder, "test/system/core/jobs/sum.c");
}

/** `launcher` starts two ranks. `shell` runs a script, and resolves with the sorted lines that it printed. */
export async function expectRunsApart(
  lab: Lab,
  folder: string,
  launcher: string,
  shell: (script: string) => Promise<string[]>,
): Promise<void> {
  const go = join(folder, "go");
  const start = `${launcher} bash ${join(folder, "rank.sh")}`;
  rmSync(go, { force: true });
  const printed = shell(`${start} 1 0 </dev/null & ${start} 100 1 </dev/null; wait $!`);
  const bothWaiting = async () => {
    const answers = await Promise.all(hostsOf(lab).map(({ socket }) => listGroups(socket)));
    expect(answers.flatMap(({ groups }) => groups.filter(({ joining }) => joining))).toHaveLength(2);
  };
  await Promise.race([eventually(bothWaiting, 100), printed]).finally(() => writeFileSync(go, ""));
  expect(await printed).toEqual(["100: 200", "100: 200", "1: 2", "1: 2"]);
}
