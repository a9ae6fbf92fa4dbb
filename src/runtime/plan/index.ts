// Turns what is wanted and what is seen into one step per object.
export type { Claim } from "./claim.js";
export type { Claimant, DeletionPolicy, ParentState, PlannerInput, Role, Wishes, WishState } from "./wishes.js";
export type { Finding, Outcome, Purpose, Step, StepResult } from "./facts.js";
export type { Batch, Gate } from "./gate.js";
export type { HoldSummary } from "./brake/hold.js";
export { Planner, type OutputWatches, type Usage } from "./planner.js";
export type { StoredRecord } from "./records.js";
export { planFaults } from "./self-check.js";
export { liveIn, markIn } from "./tables/sightings.js";
export type { ControllerTerms } from "./tracked-facts.js";
export type { ItemsWithOutputs } from "./tables/marked.js";
