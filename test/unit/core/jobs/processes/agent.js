// Stands in for an agent that is about to be killed: starts the script in its argument, and passes on its output.
import { userInfo } from "node:os";
import { system } from "../../../../../dist/core/native/system.js";
import { createStarter } from "../../../../../dist/core/jobs/processes/launcher.js";

system().setTimeSlice(100);
const job = await createStarter({ launcher: "direct" }).open(userInfo().username);
const rank = await job.start({ program: "sh", args: ["-c", process.argv[2]], env: {}, cwd: "/", stdin: false });
rank.stdout.pipe(process.stdout);
