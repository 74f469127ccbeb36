// Preloaded into agents. When a file is named after the process, the first worker thread to remove it throws.
const { unlink } = process.getBuiltinModule("node:fs");

if (!process.getBuiltinModule("node:worker_threads").isMainThread) {
  const crash = (absent) => {
    if (!absent) throw new Error("the test says so");
  };
  setInterval(() => unlink(`${process.env.CRASH_ORDERS}/${process.pid}`, crash), 50).unref();
}
