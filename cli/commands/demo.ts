import { Command } from "commander";

export const demoCommand = new Command("demo")
  .description("offload an allreduce in an emulated two-node lab, and show what it cost the hosts")
  .action(async () => {
    const { runDemo } = await import("../demo/demo.js");
    process.exitCode = await runDemo();
  });
