import type { AnyObject, KubeObject, Labels } from "../../kube/objects.js";
import type { Output } from "../api/output.js";
import type { Problem } from "../api/problem.js";
import { digest } from "../values.js";
import { inventoryOf, withAnnotation } from "./content.js";
import { identityHash, MANAGED_BY, MARK, type Identity, type Mark } from "./mark.js";
import type { Target } from "./target.js";

/** `loading`: the engine does not know yet. `pending`: it is about to write. `blocked`: another object's problem stops it. */
export type Outcome = "inStep" | "pending" | "loading" | "blocked" | Problem;

/** A parent, as the planner sees it. */
export interface Owner {
  readonly controller: string;
  readonly parent: string;
  /** Decides contests, by age. */
  object: KubeObject;
  deletion: "Delete" | "Keep";
  /** Its saved state, which must be in step before anything else of its is written. */
  state?: Target;
  /** Unless it is troubled and this is set. */
  readonly goesOnWithoutState?: boolean;
  /** Records how one piece of the parent's work stands. Only `counted` ones are among its desired objects. */
  record(before: Outcome | undefined, after: Outcome | undefined, counted: boolean): void;
}

export interface CommonMetadata {
  labels?: Labels;
  annotations?: Labels;
}

/** The object as it is to be sent, but for its mark. */
export function bodyOf({ object }: Output, operator: string, common?: CommonMetadata): AnyObject {
  const metadata = { ...object.metadata, labels: { ...common?.labels, ...object.metadata.labels } };
  metadata.labels[MANAGED_BY] = operator;
  if (common?.annotations) metadata.annotations = { ...common.annotations, ...metadata.annotations };
  return { ...object, metadata };
}

/** One derivation's wish that one object exist. A changed wish is a new claim. */
export class Claim {
  /** Set if its derivation keeps answering our writes with other wishes. */
  restless?: { notBefore: number; problem?: Problem };
  private currentOutcome?: Outcome;
  private marked?: AnyObject;
  private contentDigest?: string;

  constructor(
    readonly owner: Owner,
    readonly item: string,
    readonly target: Target,
    public output: Output,
    readonly body: AnyObject,
    readonly needs: readonly Target[],
    public after: readonly Target[],
    readonly deletion: Mark["deletion"],
  ) {}

  get outcome(): Outcome | undefined {
    return this.currentOutcome;
  }

  /** Undefined withdraws the claim from its owner's counts. */
  settle(outcome: Outcome | undefined): void {
    if (outcome === this.currentOutcome) return;
    this.owner.record(this.currentOutcome, outcome, !isBookkeeping(this.item));
    this.currentOutcome = outcome;
  }

  /** Whether two parents can share the object. Their common metadata does not count: the holder's is used. */
  wantsSameAs(other: Claim): boolean {
    return this === other || this.content === other.content;
  }

  mark({ operator, instance }: Identity): Mark {
    return {
      instance,
      controller: this.owner.controller,
      parent: this.owner.parent,
      item: this.item || undefined,
      deletion: this.deletion,
      id: identityHash(operator, this.target.address),
      needs: this.needs.length > 0 ? this.needs.map(({ address }) => address) : undefined,
      shared: this.output.shared || undefined,
      ...inventoryOf(this.output.kind, this.body),
    };
  }

  desired(identity: Identity): AnyObject {
    return (this.marked ??= withAnnotation(this.body, MARK, JSON.stringify(this.mark(identity))));
  }

  private get content(): string {
    return (this.contentDigest ??= digest(this.output.object));
  }
}

/** The item under which the engine saves state. No object name or controller's key has this form. */
export const BOOKKEEPING = "@state";
/** The item of the further ConfigMaps that a large state takes. */
export const STATE_PART = "@state-part";

export const isBookkeeping = (item: unknown): boolean => item === BOOKKEEPING || item === STATE_PART;
