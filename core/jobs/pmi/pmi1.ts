// PMI-1.1, as MPICH speaks it.
//
// MPICH 4.0 can hang in MPI_Finalize when UCX uses TCP, under its own mpiexec too. One rank waits in a PMI barrier,
// while another needs that rank to disconnect. MPICH removed the barrier in July 2023.
import { messageOf } from "../../../common/errors.js";
import { quoted } from "../../platform/text.js";
import type { Caller, Dialect } from "./dialect.js";
import type { Pairs, SpawnCommand } from "./job.js";
import { MAXES } from "./node.js";
import { Fields, type Inbox, Malformed, type Reply, formatLine, parseLine, splitField } from "./wire.js";

/** The total size of the blocks of one spawn request. */
const MAX_SPAWN_BYTES = 2 ** 20;
const OK = { rc: 0, msg: "success" };

/** MPICH 4 ends a value at a space, MPICH 5 takes a backslash for an escape, and both read short lines. */
const failure = (why: string, rc = -1): Reply => ({ rc, msg: why.replace(/[^\w.,:/-]+/g, "_").slice(0, 200) });

async function attempt(cmd: string, work: () => Reply | Promise<Reply>): Promise<string> {
  try {
    return formatLine({ cmd, ...(await work()) });
  } catch (error) {
    if (error instanceof Malformed) throw error;
    return formatLine({ cmd, ...failure(messageOf(error)) });
  }
}

/** A value that was put through PMI-2 or the Jobs service may hold a newline, which PMI-1 cannot carry. */
const found = (field: string, value: string): Reply =>
  value.includes("\n") ? failure("the value holds a newline") : { ...OK, [field]: value };

export class Pmi1 implements Dialect {
  /** A spawn is a block for each command, with one field on each line. */
  private spawn?: { commands: SpawnCommand[]; preput: Map<string, string>; bytes: number };
  private block?: [string, string][];

  constructor(private readonly caller: Caller) {}

  read(inbox: Inbox): string | undefined {
    return inbox.line();
  }

  answer(line: string): string | undefined | Promise<string> {
    if (this.spawn || line === "mcmd=spawn") return this.readSpawn(line);
    const { node, rank, appnum } = this.caller;
    const { job } = node;
    const request = parseLine(line);
    const cmd = request.optional("cmd");
    switch (cmd) {
      case "init":
        return this.init(request.integer("pmi_version", 0));
      case "get_maxes":
        return formatLine({ cmd: "maxes", ...MAXES, rc: 0 });
      case "get_appnum":
        return formatLine({ cmd: "appnum", appnum, rc: 0 });
      case "get_my_kvsname":
        return formatLine({ cmd: "my_kvsname", kvsname: job.id, rc: 0 });
      case "get_universe_size":
        return formatLine({ cmd: "universe_size", size: job.universeSize ?? -1, rc: 0 });
      case "put":
        return attempt("put_result", () => {
          if (request.text("kvsname") !== job.id) return failure("only the job's own keys can be put");
          node.put(rank, request.text("key"), request.text("value"));
          return OK;
        });
      case "get":
        return attempt("get_result", async () => {
          const value = await node.get(rank, request.text("key"), request.text("kvsname"));
          return value === undefined ? failure("key_not_found") : found("value", value);
        });
      case "barrier_in":
        return job.fence(rank).then(() => formatLine({ cmd: "barrier_out", rc: 0 }));
      case "publish_name":
        return attempt("publish_result", async () => {
          const published = await node.publish(rank, request.text("service"), request.text("port"));
          return published ? OK : failure("key_already_present", 1);
        });
      case "unpublish_name":
        return attempt("unpublish_result", async () =>
          (await job.unpublish(rank, request.text("service"))) ? OK : failure("service_not_found", 1),
        );
      case "lookup_name":
        return attempt("lookup_result", async () => {
          const port = await job.lookup(rank, request.text("service"));
          return port === undefined ? failure("service_not_found", 1) : found("port", port);
        });
      case "finalize":
        this.caller.finalize();
        return formatLine({ cmd: "finalize_ack", rc: 0 });
      case "abort":
        this.caller.abort(request.integer("exitcode", -Infinity, 1), request.optional("message") ?? "");
        return;
      default:
        throw new Malformed(`${quoted(line)}, which is not a PMI-1 request`);
    }
  }

  /** Replies with version 1.1. Given 1.2, MPICH 5 would use barriers among subgroups, which are not implemented. */
  private init(version: number): string {
    const cmd = "response_to_init";
    if (version !== 2) return formatLine({ cmd, pmi_version: 1, pmi_subversion: 1, rc: version === 1 ? 0 : -1 });
    this.caller.upgrade();
    return formatLine({ cmd, pmi_version: 2, pmi_subversion: 0, rc: 0 });
  }

  private readSpawn(line: string): Promise<string> | undefined {
    const spawn = (this.spawn ??= { commands: [], preput: new Map<string, string>(), bytes: 0 });
    spawn.bytes += line.length + 1;
    if (spawn.bytes > MAX_SPAWN_BYTES) throw new Malformed(`a spawn of over ${MAX_SPAWN_BYTES} bytes`);
    if (!this.block) {
      if (line !== "mcmd=spawn") throw new Malformed(`${quoted(line)} between the commands of a spawn`);
      this.block = [];
    } else if (line !== "endcmd") {
      this.block.push(splitField(line));
    } else {
      const block = new Fields(this.block);
      this.block = undefined;
      spawn.commands.push({
        program: block.text("execname"),
        args: block.list("argcnt", "arg", 1),
        processes: block.integer("nprocs", 0),
        info: block.table("info_num", "info_key_", "info_val_"),
      });
      // MPICH 4 repeats these in every block.
      for (const [key, value] of block.table("preput_num", "preput_key_", "preput_val_")) spawn.preput.set(key, value);
      if (spawn.commands.length >= block.integer("totspawns", 1, 1))
        return this.start(spawn.commands, [...spawn.preput]);
    }
  }

  private start(commands: SpawnCommand[], preput: Pairs): Promise<string> {
    this.spawn = undefined;
    return attempt("spawn_result", async () => {
      await this.caller.node.job.spawn(this.caller.rank, { commands, preput });
      return { rc: 0 };
    });
  }
}
