// Scratch files and folders that an interrupted command must not leave behind.
import { rmSync } from "node:fs";
import { hangupIsIgnored } from "./hangup.js";

const ENDING = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Until the returned function is called, a signal that ends this process removes `path` first. */
export function removeOnSignal(path: string): () => void {
  const stop = (): void => ENDING.forEach((signal) => process.off(signal, remove));
  const remove = (signal: NodeJS.Signals): void => {
    if (signal === "SIGHUP" && hangupIsIgnored()) return;
    rmSync(path, { recursive: true, force: true });
    stop();
    process.kill(process.pid, signal);
  };
  for (const signal of ENDING) process.on(signal, remove);
  return stop;
}
