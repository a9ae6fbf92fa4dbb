import { isDeepStrictEqual } from "node:util";
import type { AnyObject } from "../../../kube/objects.js";
import { isStateItem, parentKey, type ParentId } from "../../api/mark.js";
import type { Problem } from "../../api/problem.js";
import { bump, ensure, equal, setOrDelete } from "../../values.js";
import type { Claim } from "../claim.js";
import type { Outcome } from "../facts.js";
import type { Workloads } from "./workloads.js";

/** An outcome that keeps no parent from being Ready. */
export const asIncidental = (outcome: Outcome): Outcome =>
  typeof outcome === "object" ? { ...outcome, severity: "Warning", terminal: false } : "blocked";

const isDesired = ({ item, output }: Claim): boolean => !isStateItem(item) && !output.kind.incidental;

/** The running totals of one parent's objects. Each change costs the same, however many there are. */
export class Totals {
  desired = 0;
  inStep = 0;
  pending = 0;
  loading = 0;
  readonly problems = new Map<Problem, number>();
  /** All that is counted here, saved state and cleanups included. */
  size = 0;

  /** `sign` is 1 to add and -1 to take back. */
  add(outcome: Outcome, isDesired: boolean, sign: number): void {
    this.size += sign;
    if (isDesired) this.desired += sign;
    if (typeof outcome === "object") bump(this.problems, outcome, sign);
    else if (outcome === "pending" || outcome === "loading") this[outcome] += sign;
    else if (outcome === "inStep" && isDesired) this.inStep += sign;
  }
}

export interface Cleanup {
  parent: ParentId;
  outcome: Outcome;
}

/** How each claim and each cleanup stands, and the sums of that per parent. */
export class Outcomes {
  private readonly claims = new Map<Claim, Outcome>();
  private readonly cleanups = new Map<string, Cleanup>();
  private readonly totals = new Map<string, Totals>();

  constructor(
    readonly workloads: Workloads,
    private readonly changed: (parent: ParentId) => void,
  ) {}

  of(claim: Claim): Outcome | undefined {
    return this.claims.get(claim);
  }

  totalsOf(parent: ParentId): Readonly<Totals> {
    return this.totals.get(parentKey(parent)) ?? new Totals();
  }

  /** Undefined ends the claim. `live` is the object that stands for it. */
  set(claim: Claim, verdict: Outcome | undefined, live?: AnyObject): void {
    this.workloads.set(claim, verdict, live);
    const outcome = verdict && claim.output.kind.incidental ? asIncidental(verdict) : verdict;
    const before = this.claims.get(claim);
    if (equal(before, outcome)) return;
    setOrDelete(this.claims, claim, outcome);
    this.count(claim.owner, outcome, isDesired(claim), 1);
    this.count(claim.owner, before, isDesired(claim), -1);
  }

  setCleanup(address: string, cleanup: Cleanup | undefined): void {
    const before = this.cleanups.get(address);
    if (equal(before, cleanup)) return;
    setOrDelete(this.cleanups, address, cleanup);
    if (cleanup) this.count(cleanup.parent, cleanup.outcome, false, 1);
    if (before) this.count(before.parent, before.outcome, false, -1);
  }

  /** Whether the running totals are what counting afresh from these claims gives. */
  addsUp(claims: readonly Claim[]): boolean {
    const fresh = new Map<string, Totals>();
    const totalsOf = (parent: ParentId): Totals => ensure(fresh, parentKey(parent), () => new Totals());
    for (const claim of claims) totalsOf(claim.owner).add(this.of(claim) ?? "blocked", isDesired(claim), 1);
    for (const { parent, outcome } of this.cleanups.values()) totalsOf(parent).add(outcome, false, 1);
    const isSame = ([key, totals]: [string, Totals]): boolean => isDeepStrictEqual(totals, this.totals.get(key));
    return claims.length === this.claims.size && fresh.size === this.totals.size && [...fresh].every(isSame);
  }

  private count(parent: ParentId, outcome: Outcome | undefined, isDesired: boolean, sign: number): void {
    if (!outcome) return;
    const key = parentKey(parent);
    const totals = ensure(this.totals, key, () => new Totals());
    totals.add(outcome, isDesired, sign);
    if (totals.size === 0) this.totals.delete(key);
    this.changed(parent);
  }
}
