// What derivations read: watches, named objects, URLs, discovery, deadlines, memos and indexes.
export { Cache } from "./cache.js";
export { Deadlines } from "./deadlines.js";
export { DiscoveryInput } from "./discovery-input.js";
export type { Evaluate, Evaluation } from "./evaluation.js";
export type { Feed } from "./feed.js";
export { Footprint } from "./footprint.js";
export { Modules } from "./modules.js";
export { PATIENCE_MS, readProblem } from "./read-failure.js";
export type { ReadObserver } from "./read-observer.js";
export { Evaluator, type Progress, type Sources } from "./reader.js";
export { appliedPartOf, differsMeaningfully, otherWriterOf, scalerOf, shrink } from "./shrink.js";
export type { Change } from "./store.js";
export { UrlPoller, type PollerOptions } from "./url-poller.js";
export { GeneratedValues } from "./generated.js";
export type { LiveOutputs } from "./live-outputs.js";
