#!/usr/bin/env -S bash --norc -pc 'OFFRAMP_HUP_TRAP=$(trap -p HUP) exec node "$0" "$@"'
// hangup.ts explains the line above. It names bash because dash drops exported functions, which ranks must inherit.
import { bundlePath, loadBundle } from "../core/platform/bundle.js";
import type * as Program from "./program.js";

await loadBundle<typeof Program>(bundlePath("program")).main();
