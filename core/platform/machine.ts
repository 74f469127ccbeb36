// This machine's hardware inventory and load, mostly from the systeminformation package.
import { readFile } from "node:fs/promises";
import { arch, availableParallelism, release, totalmem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { cpu } from "systeminformation/cpu";
import { currentLoad } from "systeminformation/cpu-current-load";
import { mem } from "systeminformation/mem";
import type { Inventory, Load, Port } from "../../common/api.js";
import { readPorts } from "./network/ports.js";

/** Some systeminformation calls run programs, and have no timeout. */
const INVENTORY_MS = 5000;
const SAMPLE_MS = 5000;

/** Reads the file directly, as systeminformation would run eight programs for this. */
const distribution = async (): Promise<string | undefined> =>
  /^PRETTY_NAME="?(.*?)"?$/m.exec(await readFile("/etc/os-release", "utf8"))?.[1];

export class Machine {
  private sample = { cpuPercent: 0, memoryAvailableBytes: 0, ports: [] as Port[] };
  private readonly timer = setInterval(() => void this.takeSample(), SAMPLE_MS).unref();

  private constructor(readonly inventory: Inventory) {}

  static async inspect(): Promise<Machine> {
    const late = sleep(INVENTORY_MS, undefined, { ref: false });
    const inTime = <Answer>(answer: Promise<Answer>) => Promise.race([answer.catch(() => undefined), late]);
    const [processor, os] = await Promise.all([inTime(cpu()), inTime(distribution())]);
    const machine = new Machine({
      cpu: [processor?.manufacturer, processor?.brand].filter(Boolean).join(" "),
      architecture: arch(),
      cores: processor?.cores || availableParallelism(),
      memoryBytes: totalmem(),
      os: os ?? "",
      kernel: release(),
    });
    await inTime(machine.takeSample());
    return machine;
  }

  /** This is cheap: the machine's figures come from the last sample, and only the agent's own are read now. */
  load(): Omit<Load, "groups" | "draining" | "fabric" | "stagingBytes" | "stagingLimitBytes"> {
    const { user, system } = process.cpuUsage();
    return {
      ...this.sample,
      agentResidentBytes: process.memoryUsage.rss(),
      agentCpuSeconds: (user + system) / 1e6,
      agentUptimeSeconds: process.uptime(),
      clockMs: Date.now(),
    };
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async takeSample(): Promise<void> {
    try {
      const [load, memory] = await Promise.all([currentLoad(), mem()]);
      this.sample = {
        cpuPercent: load?.currentLoad ?? 0,
        memoryAvailableBytes: memory?.available ?? 0,
        ports: readPorts(),
      };
    } catch {
      // Keep the last sample. A missing figure is no reason to stop serving.
    }
  }
}
