import type { ParentId } from "./api/mark.js";
import type { MissingInput } from "./api/placeholder.js";

/**
 * All that differs when the engine runs for a preview. It then waits for no back-off, tries nothing twice, makes no random
 * values and writes no reports. It also derives the items that `itemSelectors` leave out, so that `explain` can say why.
 */
export interface Preview {
  fromFiles: boolean;
  /** Whether to show what comes after every stage. */
  skipsWaits: boolean;
  /** Deadlines that are no further off than this count as passed. */
  aheadMs: number;
  /** A preview is told which parents are deleted, and needs no evidence of that. */
  countsAsDeleted(id: ParentId): boolean;
  /** Returns whether a missing input counts as valid. */
  assumes(input: MissingInput): boolean;
  labelsRead(namespace: string): void;
  /** Told of work in progress, so that it knows when all is done. */
  track(work: Promise<unknown>): void;
}
