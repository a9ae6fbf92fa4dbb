// The engine in memory, over files or over a cluster that it only reads: for render, diff, status and explain.
export { findInstallation, type Installation } from "./installation.js";
export { predictUserApply, withGeneration } from "./predict-apply.js";
export { simulate, type Change, type Simulation } from "./simulate.js";
