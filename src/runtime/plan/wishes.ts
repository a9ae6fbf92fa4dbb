import { groupOf } from "../../kube/objects.js";
import type { Result } from "../api/controller.js";
import { typeKey } from "../api/kind.js";
import { asRef, type Output } from "../api/output.js";
import type { Ref } from "../api/problem.js";
import { bump, equal } from "../values.js";
import { bodyOf, Claim, type CommonMetadata, type Owner } from "./claim.js";
import { addressOf, ownerKey } from "./mark.js";
import { restlessness } from "./pacing.js";
import type { Planner } from "./planner.js";
import type { Target } from "./target.js";

const NONE: readonly never[] = [];

/** What one derivation currently asks of the planner: objects to exist, to be kept, and to be removed. */
export class Wishes {
  claims: readonly Claim[] = NONE;
  private held: readonly Target[] = NONE;
  private removals: readonly Target[] = NONE;
  /** How many of its changes in a row have answered a write of ours. */
  private echoes = 0;

  constructor(
    private readonly planner: Planner,
    private readonly owner: Owner,
    private readonly item: string,
  ) {}

  replace(result: Result, commonFor?: (output: Output) => CommonMetadata | undefined): void {
    const earlier = this.claims;
    const former = new Map(earlier.map((claim) => [claim.target, claim]));
    // All targets first: an output may need one of a kind that is not watched until it is claimed.
    const wanted = (result.objects || NONE).map((output) => ({
      output,
      target: this.planner.targetFor(output, this.owner.controller),
    }));
    this.claims = wanted.map(({ output, target }) => {
      const claim = this.claim(output, target, commonFor?.(output), former.get(target));
      if (claim === former.get(target)) former.delete(target);
      return claim;
    });
    if (former.size > 0 || this.claims.length !== earlier.length) this.noteChange(earlier);
    for (const claim of former.values()) this.withdraw(claim);
    this.hold(result.keep === true ? NONE : this.resolve(result.keep));

    const removals = (result.remove || NONE).map(({ kind, object, needs }) => {
      const target = this.planner.targets.at(kind, object.metadata);
      if (!equal(target.removal?.judged, object)) target.doubted = true;
      return { target, removal: { owner: this.owner, judged: object, needs: this.resolve(needs) } };
    });
    for (const target of this.removals) this.setRemoval(target, undefined);
    for (const { target, removal } of removals) this.setRemoval(target, removal);
    this.removals = removals.length > 0 ? removals.map(({ target }) => target) : NONE;
  }

  /** The derivation cannot tell what it wants. Nothing is written for it, and what it wanted is not pruned. */
  suspend(): void {
    const formerly = new Set([...this.held, ...this.claims.map(({ target }) => target)]);
    this.replace({});
    this.hold([...formerly]);
  }

  private noteChange(earlier: readonly Claim[]): void {
    const { controller, parent } = this.owner;
    this.echoes = this.planner.echoes.count(this.echoes, { controller, parent, item: this.item });
    if (this.echoes === 0) return;
    const unchanged = new Set(earlier);
    for (const claim of this.claims) {
      if (!unchanged.has(claim)) claim.restless = restlessness(claim.target, this.echoes);
    }
  }

  private claim(output: Output, target: Target, common: CommonMetadata | undefined, former?: Claim): Claim {
    const body = bodyOf(output, this.planner.identity.operator, common);
    // Another derivation may be about to claim the first object of that kind in a remote cluster.
    for (const earlier of output.after || NONE) {
      if ("object" in earlier) this.planner.targetFor(earlier, this.owner.controller);
    }
    const [needs, after] = [this.resolve(output.needs), this.resolve(output.after)];
    const deletion = output.retain ? "Never" : this.owner.deletion;
    const same = (a: readonly Target[], b: readonly Target[]): boolean =>
      a.length === b.length && a.every((item, index) => item === b[index]);
    const unchanged =
      former?.deletion === deletion &&
      former.output.shared === output.shared &&
      same(former.needs, needs) &&
      same(former.after, after) &&
      equal(former.body, body);
    if (unchanged) {
      if (!equal(former.output, output)) this.planner.review(target);
      former.output = output;
      return former;
    }
    const claim = new Claim(this.owner, this.item, target, output, body, needs, after, deletion);
    target.claims.add(claim);
    claim.settle("loading");
    this.refer(needs, 1);
    for (const earlier of after) earlier.awaited++;
    this.planner.review(target);
    return claim;
  }

  private withdraw(claim: Claim): void {
    claim.target.claims.delete(claim);
    claim.settle(undefined);
    this.refer(claim.needs, -1);
    for (const earlier of claim.after) if (--earlier.awaited === 0) this.planner.review(earlier);
    this.planner.review(claim.target);
  }

  private refer(targets: readonly Target[], change: number): void {
    for (const target of targets) {
      target.holds += change;
      if (target.claims.size === 0) this.planner.review(target);
    }
  }

  private hold(targets: readonly Target[]): void {
    this.keep(targets, 1);
    this.keep(this.held, -1);
    this.held = targets;
  }

  private keep(targets: readonly Target[], change: number): void {
    for (const target of targets) {
      target.holds += change;
      bump((target.keepers ??= new Map<string, number>()), ownerKey(this.owner), change);
      this.planner.review(target);
    }
  }

  private setRemoval(target: Target, removal: Target["removal"]): void {
    this.refer(target.removal?.needs ?? NONE, -1);
    this.refer(removal?.needs ?? NONE, 1);
    target.removal = removal;
    this.planner.review(target);
  }

  private resolve(subjects: readonly (Output | Ref)[] | undefined): readonly Target[] {
    if (!subjects?.length) return NONE;
    return subjects.flatMap((subject) => this.planner.targets.atAddress(addressOfRef(asRef(subject))) ?? []);
  }
}

export const typeOfRef = (ref: Ref): string => typeKey(ref.cluster ?? "", groupOf(ref.apiVersion), ref.kind);

const addressOfRef = (ref: Ref): string => addressOf(typeOfRef(ref), ref);
