// PMI-2, as Slurm's libpmi2 speaks it.
import { messageOf } from "../../../common/errors.js";
import { quoted } from "../../platform/text.js";
import type { Caller, Dialect } from "./dialect.js";
import type { SpawnRequest } from "./job.js";
import { Fields, type Inbox, Malformed, type Reply, formatFrame, parseFrame } from "./wire.js";

const MAX_ERROR_LENGTH = 250;

const failure = (why: string): Reply => ({ rc: 1, errmsg: why.slice(0, MAX_ERROR_LENGTH) });
const lookedUp = (value?: string): Reply => ({ found: value === undefined ? "FALSE" : "TRUE", value });

/** Each command starts with a `subcmd` field, and repeats the same field names. */
function parseSpawn(request: Fields): SpawnRequest {
  const starts = request.pairs.flatMap(([name], at) => (name === "subcmd" ? [at] : []));
  if (starts.length !== request.integer("ncmds", 1)) throw new Malformed("a spawn whose ncmds is wrong");
  const commands = starts.map((start, at) => {
    const command = new Fields(request.pairs.slice(start, starts[at + 1]));
    return {
      program: command.text("subcmd"),
      args: command.list("argc", "argv"),
      processes: command.integer("maxprocs", 0),
      info: command.table("infokeycount", "infokey", "infoval"),
    };
  });
  return { commands, preput: request.table("preputcount", "ppkey", "ppval") };
}

export class Pmi2 implements Dialect {
  constructor(private readonly caller: Caller) {}

  read(inbox: Inbox): string | undefined {
    return inbox.frame();
  }

  answer(body: string): Promise<string> | undefined {
    const request = parseFrame(body);
    const cmd = request.optional("cmd");
    if (cmd === undefined) throw new Malformed(`${quoted(body)}, which is not a PMI-2 request`);
    // PMI-2's abort carries no exit code.
    if (cmd === "abort") return void this.caller.abort(1, request.optional("msg") ?? "");
    const head = { cmd: `${cmd}-response`, thrid: request.optional("thrid"), rc: 0 };
    return this.perform(cmd, request).then(
      (reply) => formatFrame({ ...head, ...reply }),
      (error) => {
        if (error instanceof Malformed) throw error;
        return formatFrame({ ...head, ...failure(messageOf(error)) });
      },
    );
  }

  private async perform(cmd: string, request: Fields): Promise<Reply | void> {
    const { node, rank, appnum } = this.caller;
    const { job } = node;
    switch (cmd) {
      case "fullinit": {
        const place = { rank, size: job.machines.length, appnum, "spawner-jobid": job.parentId };
        return { "pmi-version": 2, "pmi-subversion": 0, ...place, debugged: "FALSE", pmiverbose: "FALSE" };
      }
      case "job-getid":
        return { jobid: job.id };
      case "kvs-put":
        return node.put(rank, request.text("key"), request.text("value"));
      case "kvs-fence":
        return job.fence(rank);
      case "kvs-get":
        return lookedUp(await node.get(rank, request.text("key"), request.optional("jobid") || job.id));
      case "info-putnodeattr":
        return node.putAttribute(request.text("key"), request.text("value"));
      case "info-getnodeattr":
        return lookedUp(await node.attribute(request.text("key"), request.optional("wait") === "TRUE"));
      case "info-getjobattr":
        return lookedUp(node.jobAttribute(request.text("key")));
      case "name-publish":
        return (await node.publish(rank, request.text("name"), request.text("port"))) ? {} : failure("name is taken");
      case "name-unpublish":
        return (await job.unpublish(rank, request.text("name"))) ? {} : failure("no such name");
      case "name-lookup": {
        const port = await job.lookup(rank, request.text("name"));
        // Slurm's client reads `value`, and MPICH's reads `port`.
        return port === undefined ? failure("no such name") : { ...lookedUp(port), port };
      }
      case "job-connect":
        return { kvscopy: "FALSE" };
      case "job-disconnect":
        return;
      case "spawn":
        // libpmi2 ignores rc, and detects a failure by the missing jobid.
        return { jobid: await job.spawn(rank, parseSpawn(request)) };
      case "finalize":
        return this.caller.finalize();
      case "ring":
        return failure("Slurm's ring exchange is not supported; use put, fence and get");
      default:
        throw new Malformed(`${quoted(cmd)}, which is not a PMI-2 request`);
    }
  }
}
