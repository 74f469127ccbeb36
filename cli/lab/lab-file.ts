// The JSON file that describes a running lab. $OFFRAMP_LAB holds its path. It is replaced after each restart of an
// agent.
import { existsSync, lstatSync, readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { z } from "zod";
import { decodeText } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";

export const LAB_FOLDER_PREFIX = "offramp-lab-";

const agent = z.object({
  name: z.string(),
  socket: z.string(),
  pid: z.int(),
  /** HOST:PORT of its gRPC listener. */
  address: z.string(),
  config: z.string(),
  log: z.string(),
  /** Put before a command, these words run it in the machine's namespace and on its cores. */
  enter: z.array(z.string()),
});

const schema = z.object({
  /** Of the `offramp lab` process. */
  pid: z.int(),
  folder: z.string(),
  link: z.enum(["dma", "tcp"]),
  rendezvous: z.string(),
  /** The paths of a user's credentials, for clients that connect over TCP. */
  tls: z.object({ ca: z.string(), cert: z.string(), key: z.string() }),
  /** `dpu` is the first of `dpus`, and absent from a node with no card. */
  nodes: z.array(z.object({ name: z.string(), host: agent, dpu: agent.optional(), dpus: z.array(agent) })).min(1),
});

export type LabFile = z.infer<typeof schema>;
export type LabFileAgent = z.infer<typeof agent>;

export const labFileIn = (folder: string): string => join(folder, "lab.json");

/** Readers see the old file or the new one, never a part. */
export function writeLabFile(lab: LabFile): void {
  const path = labFileIn(lab.folder);
  writeFileSync(`${path}.new`, `${JSON.stringify(lab, null, 2)}\n`);
  renameSync(`${path}.new`, path);
}

function read(path: string): LabFile {
  try {
    return schema.parse(JSON.parse(decodeText(readFileSync(path))));
  } catch (cause) {
    const reason = cause instanceof z.ZodError ? "it does not describe a lab" : messageOf(cause);
    const remedy = "If that lab has stopped, unset OFFRAMP_LAB.";
    throw new OfframpError("UNAVAILABLE", `cannot read the lab file ${path}: ${reason}. ${remedy}`, { cause });
  }
}

/** The lab that $OFFRAMP_LAB names; undefined outside a lab. */
export function readLabFile(): LabFile | undefined {
  const path = process.env.OFFRAMP_LAB;
  return path ? read(path) : undefined;
}

function runningLabsIn(parent: string): LabFile[] {
  const names = existsSync(parent) ? readdirSync(parent).filter((name) => name.startsWith(LAB_FOLDER_PREFIX)) : [];
  return names.flatMap((name) => {
    try {
      // A lab file holds commands to run, so another user's is never read.
      if (lstatSync(join(parent, name)).uid !== process.getuid!()) return [];
      const lab = read(labFileIn(join(parent, name)));
      process.kill(lab.pid, 0);
      return [lab];
    } catch {
      return []; // Still starting, or gone.
    }
  });
}

/** The lab that $OFFRAMP_LAB names, or else this user's only running lab. */
export function findLab(): LabFile {
  const named = readLabFile();
  if (named) return named;
  // A lab falls back on /tmp when $TMPDIR is too long for its sockets.
  const nearby = runningLabsIn(tmpdir());
  const [lab, ...others] = nearby.length > 0 ? nearby : runningLabsIn("/tmp");
  if (!lab) throw new OfframpError("UNAVAILABLE", "no lab is running; start one with `offramp lab`");
  if (others.length === 0) return lab;
  const choices = [lab, ...others].map(({ folder, pid }) => `\n  OFFRAMP_LAB=${labFileIn(folder)}  (pid ${pid})`);
  throw new OfframpError("FAILED_PRECONDITION", `several labs are running; choose one with${choices.join("")}`);
}

/** A host or DPU by its name. A node's name or number means its host. */
export function findMachine(lab: LabFile, name: string): LabFileAgent {
  const wanted = name.toLowerCase();
  const machines = lab.nodes.flatMap(({ host, dpus }) => [host, ...dpus]);
  const found =
    machines.find((machine) => machine.name === wanted) ??
    lab.nodes.find((node, index) => node.name === wanted || String(index) === wanted)?.host;
  if (found) return found;
  const names = machines.map((machine) => machine.name).join(", ");
  throw new OfframpError("INVALID_ARGUMENT", `the lab has no machine ${JSON.stringify(name)}; it has ${names}`);
}

/** The variables that a program sees on one of the lab's machines. */
export function labVariables(lab: LabFile, machine: LabFileAgent): Record<string, string> {
  return {
    OFFRAMP_LAB: labFileIn(lab.folder),
    OFFRAMP_SOCKET: machine.socket,
    OFFRAMP_RENDEZVOUS: lab.rendezvous,
    PATH: [join(lab.folder, "bin"), process.env.PATH ?? "/usr/bin:/bin"].join(delimiter),
  };
}
