#!/usr/bin/env node
import { loadBundle } from "../core/platform/bundle.js";
import type * as Program from "./program.js";

await loadBundle<typeof Program>("program").main();
