import { Command, Option } from "commander";
import { OfframpError, messageOf } from "../../common/errors.js";
import { CA_DAYS, CA_NAME, LOCAL_CA_FOLDER, NODE_DAYS, SYSTEM_CA_FOLDER } from "../certs/defaults.js";
import type { DenyOptions } from "../certs/deny.js";
import type { IssueOptions } from "../certs/issue.js";
import { collect, wholeNumber } from "./flags.js";

const MAX_DAYS = 36_500;

const days = (fallback: number): Option =>
  new Option("--days <n>", "how long it is valid").default(fallback).argParser(wholeNumber(1, MAX_DAYS));

/** Wraps a command's action, so that a file system error is reported as the user's error and not as a bug. */
export const withFileErrors =
  <Arguments extends unknown[]>(
    action: (...args: Arguments) => Promise<void>,
    remedy = "check the folder given by --dir",
  ) =>
  (...args: Arguments): Promise<void> =>
    action(...args).catch((cause: unknown) => {
      if (!(cause instanceof Error && "syscall" in cause)) throw cause;
      throw new OfframpError("FAILED_PRECONDITION", `${messageOf(cause)}; ${remedy}`, { cause });
    });

export const certsCommand = new Command("certs").description("make the cluster's CA, and issue and deny certificates");

const subcommand = (name: string, description: string): Command =>
  certsCommand
    .command(name)
    .description(description)
    .option(
      "--dir <folder>",
      `the CA's folder; \`offramp enroll\` keeps its own in ${SYSTEM_CA_FOLDER}`,
      LOCAL_CA_FOLDER,
    );

subcommand("init", "make a CA")
  .option("--name <text>", "a label for the CA", CA_NAME)
  .addOption(days(CA_DAYS))
  .action(
    withFileErrors(async (options: { dir: string; days: number; name: string }) => {
      const { init } = await import("../certs/issue.js");
      await init(options);
    }),
  );

subcommand("issue", "issue a bundle for the host and one for the DPUs of each node")
  .option("--hosts <list>", "the nodes, as a Slurm host list such as 'node[01-16]'")
  .option("--hostfile <file>", "the nodes, as an MPICH or Open MPI hostfile")
  .addOption(days(NODE_DAYS))
  .option("--force", "replace bundles that exist, with new keys")
  .action(
    withFileErrors(async (options: IssueOptions & { hosts?: string; hostfile?: string }) => {
      const { issueNodes } = await import("../certs/issue.js");
      await issueNodes(options);
    }),
  );

subcommand("user", "issue a client certificate, for calling agents over TCP")
  .argument("<name>", "the user's login name on the nodes")
  .addOption(days(365))
  .option("--force", "replace a bundle that exists, with a new key")
  .action(
    withFileErrors(async (name: string, options: IssueOptions) => {
      const { issueUser } = await import("../certs/issue.js");
      await issueUser(name, options);
    }),
  );

subcommand("deny", "add to the deny list")
  .argument("[certificate...]", "PEM files; only these certificates are denied, so new ones will work")
  .option("--serial <hex>", "one certificate, by its serial", collect)
  .option("--user <name>", "every client certificate of this user", collect)
  .option("--node <list>", "every certificate of these nodes", collect)
  .action(
    withFileErrors(async (files: string[], options: DenyOptions) => {
      const { deny } = await import("../certs/deny.js");
      deny(files, options);
    }),
  );

subcommand("show", "list certificates: their holders, expiry and serials")
  .argument("[certificate...]", "PEM files (default: all in the CA's folder)")
  .option("--json", "print JSON")
  .action(
    withFileErrors(async (files: string[], options: { dir: string; json?: boolean }) => {
      const { show } = await import("../certs/show.js");
      show(files, options);
    }),
  );
