// The samples of a page of the manual, and a shell in a lab to run them in.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import type { Lab } from "../../cli/lab/lab.js";
import { packagePath } from "../../common/versions.js";

export const GRPCURL = packagePath(".tools/bin/grpcurl");

const blocksOf = (page: string) => [
  ...readFileSync(packagePath("docs", page), "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms),
];

/** Each with the output that the page shows for it, if it shows one. */
export const samples = (language: string, page = "clients/grpc.md") =>
  blocksOf(page).flatMap(([, kind, code], index, blocks) => {
    const [, nextKind, next] = blocks[index + 1] ?? [];
    return kind === language ? [{ code, output: nextKind === "text" ? next : undefined }] : [];
  });

/** Runs a script in a folder that looks like the package's root, with Debian's Python and no proxy variables. */
export async function shell(lab: Lab, script: string, variables: Record<string, string> = {}): Promise<string> {
  const cwd = join(lab.folder, "package");
  if (!existsSync(cwd)) {
    mkdirSync(cwd);
    for (const folder of ["proto", "docs"]) symlinkSync(packagePath(folder), join(cwd, folder));
  }
  const env = {
    ...Object.fromEntries(Object.entries(lab.env).filter(([name]) => name.startsWith("OFFRAMP_"))),
    PATH: [join(lab.folder, "bin"), "/usr/bin", "/bin", dirname(process.execPath), dirname(GRPCURL)].join(":"),
    PYTHONDONTWRITEBYTECODE: "1",
    ...variables,
  };
  const running = promisify(execFile)("bash", ["-ec", script], { cwd, env, timeout: 110_000 });
  running.child.stdin!.end();
  return (await running).stdout;
}
