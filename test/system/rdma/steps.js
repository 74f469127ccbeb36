// All that the guest can be asked to do. vm.ts bundles it, as an emulated processor is slow to load modules.
export * as agents from "./agents.js";
export * as links from "./links.js";
