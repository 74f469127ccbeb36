// All that the guest can be asked to do. vm.ts bundles it, as an emulated processor is slow to load modules.
export * as agents from "./agents.js";
export * as gaspi from "./gaspi.js";
export * as links from "./links.js";
export * as connecting from "./connecting.js";
export * as messages from "./messages.js";
export * as ports from "./ports.js";
export * as ranks from "./ranks.js";
export * as yama from "./yama.js";
export * as trace from "./trace.js";
