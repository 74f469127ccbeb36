import { Command, InvalidArgumentError, Option } from "commander";
import { CA_PORT } from "../../common/limits.js";
import { SYSTEM_CA_FOLDER } from "../certs/defaults.js";
import type { TokenOptions } from "../enroll/admin.js";
import type { EnrollOptions } from "../enroll/host-side.js";
import { withFileErrors } from "./certs.js";
import { collect, duration, wholeNumber } from "./flags.js";

const MAX_TTL_DAYS = 365;

/** The unit is required, because someone who writes 24 means hours and not seconds. */
function ttlSeconds(text: string): number {
  if (/^\d+[smhd]$/i.test(text)) return duration(MAX_TTL_DAYS)(text);
  throw new InvalidArgumentError("Write a time such as 30m, 24h or 7d.");
}

const withHostFileErrors = <Arguments extends unknown[]>(action: (...args: Arguments) => Promise<void>) =>
  withFileErrors(action, "check the path, and that this user may use it");

const withHostFlags = (command: Command): Command =>
  command
    .option(
      "--dpu <address>",
      "call a DPU here, and not over tmfifo; may be repeated",
      (ip, earlier?: string[] | false) => collect(ip, earlier || []),
    )
    .option("--no-dpu", "do not enrol the DPUs")
    .option("--no-start", "only write the files: do not set up tmfifo, or start or reload the agents")
    .option("--config <file>", "the host agent's settings, with --no-start");

export const enrollCommand = withHostFlags(new Command("enroll"))
  .description("get certificates and settings for this host and its DPUs, and start their agents")
  .enablePositionalOptions()
  .argument("[token]", "a join token, from `offramp enroll token`")
  .option("--token-file <file>", "read the token from a file, so that other users cannot see it")
  .option("--node <name>", "this node's name (default: the host name, without its domain)")
  .action(
    withHostFileErrors(async (token: string | undefined, options: EnrollOptions & { tokenFile?: string }) => {
      const { join } = await import("../enroll/host-side.js");
      await join(token, options);
    }),
  );

withHostFlags(enrollCommand.command("renew"))
  .description("replace the keys and certificates of this host and its DPUs, without stopping jobs")
  .action(
    withHostFileErrors(async (options: EnrollOptions) => {
      const { renew } = await import("../enroll/host-side.js");
      await renew(options);
    }),
  );

const caCommand = (name: string, description: string): Command =>
  enrollCommand.command(name).description(description).option("--dir <folder>", "the CA's folder", SYSTEM_CA_FOLDER);

const admin = () => import("../enroll/admin.js");

caCommand("token", "print a join token; the first one makes the CA, and starts its service")
  .option("--hosts <list>", "the nodes that it admits, as a Slurm host list such as 'node[01-16]'")
  .option("--hostfile <file>", "the nodes that it admits, as an MPICH or Open MPI hostfile")
  .addOption(new Option("--ttl <time>", "how long it is valid").default(86_400, "24h").argParser(ttlSeconds))
  .option("--address <host>", "where nodes reach this machine (default: its host name)")
  .option("--set <key=value>", "a setting for each host and DPU that it enrols; may be repeated", collect)
  .action(withFileErrors(async (options: TokenOptions) => (await admin()).createToken(options)));

caCommand("revoke", "refuse a token from now on")
  .argument("<token>", "the token, or its id")
  .action(withFileErrors(async (token: string, options: { dir: string }) => (await admin()).revoke(token, options)));

caCommand("list", "list the tokens and the enrolled nodes")
  .option("--json", "print JSON")
  .action(withFileErrors(async (options: { dir: string; json?: boolean }) => (await admin()).list(options)));

caCommand("remove", "make every node refuse these nodes, and free their names")
  .argument("<nodes>", "a Slurm host list")
  .action(withFileErrors(async (nodes: string, options: { dir: string }) => (await admin()).remove(nodes, options)));

caCommand("serve", "run the CA's service, as offramp-ca.service does")
  .option("--listen <address>", "the address to listen on", "*")
  .option("--port <port>", "the port to listen on", wholeNumber(1, 65_535), CA_PORT)
  .action(
    withFileErrors(async (options: { dir: string; listen: string; port: number }) => {
      const { serve } = await import("../enroll/server.js");
      await serve(options);
    }),
  );

enrollCommand
  .command("answer", { hidden: true })
  .description("answer the host's call on standard input, as offramp-enroll.socket does on a DPU")
  .option("--config <file>", "the DPU agent's settings")
  .action(
    withHostFileErrors(async (options: { config?: string }) => {
      const { answer } = await import("../enroll/dpu-side.js");
      await answer(options);
    }),
  );
