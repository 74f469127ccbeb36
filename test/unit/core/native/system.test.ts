import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, ftruncateSync, mkdtempSync, openSync, readFileSync, rmSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { READABLE, descriptorOf, system } from "../../../../core/native/system.js";

const native = system();

function memfd(length: number): number {
  const fd = native.createMemfd(length);
  onTestFinished(() => native.close(fd));
  return fd;
}

function map(fd: number, length: number) {
  const mapping = native.mapShared(fd, length);
  onTestFinished(() => native.unmap(mapping));
  return { mapping, bytes: new Uint8Array(native.view(mapping, 0, length)) };
}

describe("memory", () => {
  test("a memfd is zeroed, sealed at its length, and takes its pages when reserved", async () => {
    const fd = memfd(2 ** 20);
    for (const length of [0, 2 ** 21]) expect(() => ftruncateSync(fd, length)).toThrow(/EPERM/);
    expect(fstatSync(fd).blocks).toBe(0);
    await native.reserve(fd, 2 ** 20);
    expect(512 * fstatSync(fd).blocks).toBeGreaterThanOrEqual(2 ** 20);
    expect(readFileSync(fd).equals(Buffer.alloc(2 ** 20))).toBe(true);
  });

  test("mappings share their pages", () => {
    const fd = memfd(2);
    const [one, other] = [map(fd, 2), map(fd, 2)];
    one.bytes[0] = 7;
    other.bytes[1] = 8;
    expect([[...readFileSync(fd)], [...one.bytes], [...other.bytes]]).toEqual([
      [7, 8],
      [7, 8],
      [7, 8],
    ]);
  });

  test("a view outlives its mapping, and is empty once detached", () => {
    const fd = memfd(3);
    writeSync(fd, "abc", 0);
    const { mapping, bytes } = map(fd, 3);
    native.unmap(mapping);
    expect(String.fromCharCode(...bytes)).toBe("abc");
    expect(() => native.view(mapping, 0, 1)).toThrow(/no such mapping/);
    native.detach(bytes.buffer);
    expect(bytes.length).toBe(0);
  });

  test.each([
    [0, 101],
    [100, 1],
    [-1, 1],
    [0.5, 1],
    [NaN, 1],
    [2 ** 53 - 1, 2 ** 53 - 1],
    [2 ** 64, 1],
  ])("a view at %d of %d bytes does not fit in 100", (offset, length) =>
    expect(() => native.view(map(memfd(100), 100).mapping, offset, length)).toThrow(RangeError),
  );

  test("nothing is mapped that could end in SIGBUS", () => {
    const file = openSync(process.execPath, "r");
    onTestFinished(() => closeSync(file));
    expect(() => native.mapShared(file, 1)).toThrow(/sealed/);
    expect(() => native.mapShared(memfd(4096), 4097)).toThrow(/too short/);
  });
});

describe("peers", () => {
  test("a Unix socket names the process at its other end, whose exit can be watched", async () => {
    const folder = mkdtempSync(join(tmpdir(), "peers-"));
    const server = createServer().listen(join(folder, "s"));
    const child = spawn(process.execPath, ["-e", "net.connect(process.argv[1])", join(folder, "s")]);
    onTestFinished(() => void (child.kill("SIGKILL"), server.close(), rmSync(folder, { recursive: true })));
    const [socket] = await once(server, "connection");
    expect(native.peerCredentials(descriptorOf(socket))).toEqual({ pid: child.pid, uid: process.getuid!() });

    const events: number[] = [];
    const watch = new native.Watch(native.openProcess(child.pid!), (ready) => (events.push(ready), watch.close()));
    watch.want(READABLE);
    await new Promise((resolve) => setTimeout(resolve, 50));
    expect(events).toEqual([]);
    socket.destroy();
    await once(child, "exit");
    await expect.poll(() => events).toEqual([READABLE]);
    expect(native.openProcess(child.pid!)).toBeLessThan(0);
  });

  test("a uid has its name, or none", async () => {
    expect(await native.userName(process.getuid!())).toBe(userInfo().username);
    expect(await native.userName(2 ** 32 - 7)).toBe("");
  });
});
