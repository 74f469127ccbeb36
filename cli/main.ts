#!/usr/bin/env node
import { bundlePath, loadBundle } from "../core/platform/bundle.js";
import type * as Program from "./program.js";

await loadBundle<typeof Program>(bundlePath("program")).main();
