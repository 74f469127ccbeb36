import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { ServiceManager } from "../../../../core/platform/systemd.js";

// Prints each datagram, and then a NUL. The first is empty, and says that it listens.
const LISTENER = `
  #include <stddef.h>
  #include <string.h>
  #include <sys/socket.h>
  #include <sys/un.h>
  #include <unistd.h>
  int main(int, char** argv) {
    sockaddr_un address{AF_UNIX};
    strcpy(address.sun_path, argv[1]);
    if (*argv[1] == '@') *address.sun_path = 0;
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (bind(fd, (sockaddr*)&address, offsetof(sockaddr_un, sun_path) + strlen(argv[1])) < 0) return 1;
    alarm(120);
    char text[65536];
    for (ssize_t length = 0; length >= 0; length = recv(fd, text, sizeof text - 1, 0)) {
      text[length] = 0;
      if (write(1, text, length + 1) < 0) return 1;
    }
  }`;
const PATIENCE = { timeout: 20_000 };
const folder = mkdtempSync(join(tmpdir(), "offramp-notify-"));
const log = { warn: vi.fn() } as any;

beforeAll(() => {
  execFileSync(process.env.CXX || "c++", ["-xc++", "-", "-o", join(folder, "listen")], { input: LISTENER });
});
afterAll(() => rmSync(folder, { recursive: true }));
beforeEach(() => {
  log.warn.mockClear();
  vi.useFakeTimers({ toFake: ["setInterval"] });
  return () => void vi.useRealTimers();
});

async function listen(socket: string) {
  const listener = spawn(join(folder, "listen"), [socket]);
  onTestFinished(() => void listener.kill());
  let text = "";
  await once(
    listener.stdout.setEncoding("utf8").on("data", (more) => (text += more)),
    "data",
  );
  /** Waits for the message of that number, and returns all so far. */
  return async (count: number) => {
    const messages = () => text.split("\0").slice(1, -1);
    const signal = AbortSignal.timeout(PATIENCE.timeout);
    while (messages().length < count) await once(listener.stdout, "data", { signal });
    return messages();
  };
}

test.each([join(folder, "notify"), `@${folder}`])("reports readiness, status and stopping to %#", async (socket) => {
  const heard = await listen(socket);
  const env = { NOTIFY_SOCKET: socket, WATCHDOG_USEC: "900000", WATCHDOG_PID: String(process.pid), HOME: "/" };
  const manager = new ServiceManager(log, env);
  expect(env).toEqual({ HOME: "/" });
  let status = "waiting";
  manager.ready(() => status, 30_000);
  status = "paired";
  vi.advanceTimersByTime(450);
  manager.stopping(70_000);
  expect(await heard(3)).toEqual([
    "READY=1\nWATCHDOG_USEC=35000000\nSTATUS=waiting\nWATCHDOG=1",
    "STATUS=paired\nWATCHDOG=1",
    "STOPPING=1\nEXTEND_TIMEOUT_USEC=70000000\nSTATUS=paired\nWATCHDOG=1",
  ]);
});

test("leaves alone a watchdog that already outlasts the silence limit", async () => {
  const socket = join(folder, "patient");
  const heard = await listen(socket);
  new ServiceManager(log, { NOTIFY_SOCKET: socket, WATCHDOG_USEC: "15000000" }).ready(() => "up", 6000);
  expect(await heard(1)).toEqual(["READY=1\nSTATUS=up\nWATCHDOG=1"]);
});

test("does not ping another process's watchdog, and a status cannot add a line", async () => {
  const socket = join(folder, "other");
  const heard = await listen(socket);
  const env = { NOTIFY_SOCKET: socket, WATCHDOG_USEC: "900000", WATCHDOG_PID: String(process.pid + 1) };
  new ServiceManager(log, env).ready(() => `dpu\nMAINPID=1${"€".repeat(5000)}`, 30_000);
  const [message] = await heard(1);
  expect(message).toMatch(/^READY=1\nSTATUS=dpu\\u000aMAINPID=1€+$/);
  expect(Buffer.byteLength(message)).toBeLessThan(4096);
});

test("warns once while the manager is unreachable, and then sends what it missed", async () => {
  const socket = join(folder, "late");
  new ServiceManager(log, { NOTIFY_SOCKET: socket }).ready(() => "up", 30_000);
  vi.advanceTimersByTime(3000);
  expect(log.warn.mock.calls).toEqual([[{ error: "ENOENT" }, expect.any(String)]]);
  const heard = await listen(socket);
  vi.advanceTimersByTime(2000);
  expect(await heard(2)).toEqual(["READY=1\nSTATUS=up", "STATUS=up"]);
});

test("without a manager it does nothing", () => {
  const status = vi.fn();
  const manager = new ServiceManager(log, {});
  manager.ready(status, 30_000);
  manager.stopping(1);
  expect([vi.getTimerCount(), status.mock.calls, log.warn.mock.calls]).toEqual([0, [], []]);
});
