// All that can be known of a running engine: for status, explain, diff, metrics, probes and tests. It changes nothing.
import type { Subscription } from "../kube/list-watch.js";
import type { AnyObject, KubeObject, ObjectName } from "../kube/objects.js";
import type { Controller, ParentResult, Result } from "./api/controller.js";
import type { Evidence } from "./api/evidence.js";
import type { Health } from "./api/health.js";
import type { Kind } from "./api/kind.js";
import type { Mark, ParentId } from "./api/mark.js";
import type { Problem, Ref } from "./api/problem.js";
import type { AilingWorkload, WorkloadTotals } from "./api/workloads.js";
import type { Reading } from "./graph.js";
import type { HoldSummary, Outcome } from "./plan/index.js";

export type { Reading };

export interface ClaimView {
  parent: ParentId;
  item: string;
  ref: Ref;
  needs: Ref[];
  outcome?: Outcome;
  health?: Health;
  /** What the object stands for, which is mostly itself. */
  subject: Ref;
}

export interface DerivationView {
  /** Undefined for the one that runs once per parent. */
  item?: string;
  /** The last result without its objects, or else why there is none. Both are undefined while it is loading. */
  result?: Result;
  problem?: Problem;
  claims(): ClaimView[];
  readings(): Reading[];
}

export interface HoldView extends Omit<HoldSummary, "addresses"> {
  id: ParentId;
  kind: Kind;
  ref: Ref;
  isParentGone: boolean;
  /** Objects in files have no uids, so the token is then not the cluster's. */
  isFromFiles: boolean;
  operator: string;
  /** Those of the held objects that can be seen. */
  objects(): { kind: Kind; name: ObjectName }[];
}

export interface ParentView {
  id: ParentId;
  controller: Controller;
  object: KubeObject;
  /** False while the watch on parents is loading or without its CRD. One that has failed is to be told of. */
  isReportable: boolean;
  /** `unknown` counts the derivations that have no result. */
  totals: Record<"desired" | "inStep" | "pending" | "loading" | "unknown" | "problems", number>;
  counts: ReadonlyMap<string, number>;
  waits: string[];
  hold?: HoldView;
  workloads(): WorkloadTotals;
  /** Worst first. */
  ailing(): AilingWorkload[];
  /** Those that have their content and have failed with it, as opposed to those that could not be written. */
  failedInStep(): AilingWorkload[];
  result?: ParentResult<unknown> & { shared?: unknown };
  /** In no order, and with repeats. */
  problems(): Problem[];
  /** Those of the problems that keep an object from being as it is wanted. */
  writeProblems(): Problem[];
  evidence(): Evidence[];
  isFromFiles: boolean;
  announcements(): NonNullable<Result["announcements"]>;
  derivations(): DerivationView[];
  derivation(item: string): DerivationView | undefined;
}

/** An object that a deleted parent has left terminating. That has no status to say so. */
export interface StuckDeletion {
  parent: Ref;
  problem: Problem;
}

export interface ControllerView {
  controller: Controller;
  lacksCrd: boolean;
  /** The instances that other parents are labelled for, once per parent. */
  heirs: string[];
  parents(): ParentView[];
}

/** An address that is wanted, or holds an object of ours. */
export interface ObjectView {
  ref: Ref;
  live?: AnyObject;
  /** Undefined unless it is ours. */
  mark?: Mark;
  claims: ClaimView[];
  /** What was asked for, if the object is in step with that. */
  fulfilled?: { item: string; desired: AnyObject };
  /** Whether a step is under way, or has failed and is to be tried again. */
  isUnfinished: boolean;
}

export interface WatchView {
  kind: Kind;
  subscription: Subscription;
  state: "loading" | "unreadable" | "lacks CRD" | "doubted" | "current";
  problem?: Problem;
  /** False for a kind that was only discovered, or is in a member cluster. */
  isDeclared: boolean;
  /** For how long it has not been open. */
  brokenForMs: number;
  held(): { name: ObjectName; object?: AnyObject }[];
}

export interface StepView {
  address: string;
  controller: string;
  is: "queued" | "active";
  ageMs: number;
}

export interface View {
  /** False in the middle of a turn, when the rest may be half done. */
  isCurrent(): boolean;
  now(): number;
  /** When the clock alone will next have something derived or decided again. Infinity if it will not. */
  nextDeadline(): number;
  controllers(): ControllerView[];
  controller(name: string): Controller | undefined;
  parent(id: ParentId): ParentView | undefined;
  hold(id: ParentId): HoldView | undefined;
  holds(): HoldView[];
  stuckDeletions(): StuckDeletion[];
  /** The outputs that have a `health` in each member cluster, by its name. */
  clusters(): Map<string, WorkloadTotals>;
  objects(): ObjectView[];
  watches(): WatchView[];
  steps(): StepView[];
}
