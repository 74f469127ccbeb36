import { Command } from "commander";

export const statusCommand = new Command("status")
  .description("show an agent and the other side of its card; in a lab, every node's")
  .option("--socket <path>", "the agent to ask (default: $OFFRAMP_SOCKET, else /run/offramp/agent.sock)")
  .option("--groups", "show each group's ranks, their recent and pending calls, and whom they wait for")
  .option("--json", "print JSON")
  .action(async (options: { socket?: string; groups?: boolean; json?: boolean }) => {
    const { showStatus } = await import("../status/show.js");
    await showStatus(options);
  });
