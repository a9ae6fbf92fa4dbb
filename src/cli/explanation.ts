import { isOfKind, nameKey, type ApiResource, type ObjectName } from "../kube/objects.js";
import { isRemote } from "../runtime/api/kind.js";
import { parentKey } from "../runtime/api/mark.js";
import { describeRef, problemText, refTo, type Problem, type Ref } from "../runtime/api/problem.js";
import { blocksReadiness, distinct, failuresIn, problemsOf } from "../runtime/problems.js";
import type { Change, Simulation } from "../runtime/simulate/index.js";
import { ensure } from "../runtime/values.js";
import type { ClaimView, DerivationView, ObjectView, ParentView, Reading } from "../runtime/view.js";
import { clip, type Branch } from "./branch.js";
import { actionOf } from "./change-view.js";
import { deliveryBranch } from "./delivery-explanation.js";
import { servedNotes } from "./parent-health.js";

const parentLabel = (parent: ParentView): string => describeRef(refTo(parent.object));
const problemBranch = (problem: Problem): Branch => ({
  relation: problem.severity.toLowerCase(),
  label: `${problem.reason}: ${problemText(problem)}`,
});

/** The graph of one object: what made it and from what, and what it leads to. */
export class Explanation {
  private readonly changes: Map<string, Change>;
  private readonly label: string;
  /** The object, in every cluster where it is wanted or ours. */
  private readonly objects: ObjectView[];

  constructor(
    private readonly simulation: Simulation,
    private readonly resource: ApiResource,
    private readonly name: ObjectName,
    /** False for files, in which nothing exists yet. */
    private readonly isLive: boolean,
  ) {
    this.changes = new Map(simulation.changes.map((change) => [describeRef(change.ref), change]));
    this.label = describeRef({ apiVersion: "", kind: resource.kind, ...name });
    this.objects = simulation.view
      .objects()
      .filter(({ ref, claims }) => this.isSubject(ref) || this.isSubject(claims[0]?.subject));
  }

  /** Empty if no controller has anything to do with the object. */
  tree(): Required<Pick<Branch, "label" | "children">> {
    const origins = this.origins();
    // Derivations read their own outputs too, which does not make those their inputs.
    const makers = new Set(this.objects.flatMap(({ claims }) => claims.map(({ parent }) => parentKey(parent))));
    const effects = this.simulation.parents.flatMap((parent) =>
      makers.has(parentKey(parent.id)) ? [] : this.effectsThrough(parent),
    );
    // `resultsOf` has clipped a parent's outputs and problems separately. To clip them together would hide the problems.
    const isReader = ({ relation }: Branch): boolean => relation === "read for";
    const children = [...origins, ...effects.filter((one) => !isReader(one)), ...clip(effects.filter(isReader))];
    return { label: this.label, children: children.length > 0 ? children : this.whyNotMade() };
  }

  private isSubject(ref: Ref | undefined): boolean {
    return ref?.name === this.name.name && ref.namespace === this.name.namespace && isOfKind(ref, this.resource);
  }

  private mentions(readings: readonly Reading[]): boolean {
    return readings.some(({ ref, children = [] }) => this.isSubject(ref) || this.mentions(children));
  }

  private origins(): Branch[] {
    const claims = this.objects.flatMap((object) => object.claims);
    const kept = this.objects.flatMap(({ claims, mark }): Branch[] => {
      if (claims.length > 0 || !mark) return [];
      const parent = this.simulation.view.parent(mark);
      const stuck = this.simulation.view.stuckDeletions().filter((one) => nameKey(one.parent) === mark.parent);
      const problems = (parent ? problemsOf(parent) : stuck.map(({ problem }) => problem)).map(problemBranch);
      const label = parent
        ? parentLabel(parent)
        : `${mark.parent} (${mark.controller}), which is gone or not looked at`;
      return [{ relation: "kept for", label, ref: parent && refTo(parent.object), children: clip(problems) }];
    });
    const removal = this.changes.get(this.label);
    const removed = removal && claims.length === 0 && removal.purpose !== "annotate";
    const cause = removal?.parent
      ? `${parentLabel(removal.parent)} does not want it`
      : "the resource that made it is gone";
    return [
      ...clip(claims.filter((claim) => !this.isDelivery(claim)).map((claim) => this.originOf(claim))),
      ...this.deliveries(claims.filter((claim) => this.isDelivery(claim))),
      ...kept,
      ...(removed ? [{ relation: "would be deleted", label: cause }] : []),
    ];
  }

  private isDelivery({ health, subject }: ClaimView): boolean {
    return health !== undefined && isRemote(subject.cluster ?? "") && this.isSubject(subject);
  }

  private deliveries(claims: readonly ClaimView[]): Branch[] {
    const stateOf = ({ ref }: ClaimView): string | undefined => {
      const change = this.changes.get(describeRef(ref));
      return this.isLive ? change && `yet to ${actionOf(change)}` : "wanted";
    };
    return this.simulation.parents.flatMap((parent) => {
      const own = claims.filter((claim) => parentKey(claim.parent) === parentKey(parent.id));
      return own.length > 0 ? deliveryBranch(parent, own, (ref) => this.isSubject(ref), stateOf) : [];
    });
  }

  private originOf(claim: ClaimView): Branch {
    const parent = this.simulation.view.parent(claim.parent);
    if (!parent) return { relation: "state of", label: claim.parent.controller };
    const makers = [parent.derivation(claim.item), parent.derivations()[0]];
    const readings = makers.flatMap((derivation) => derivation?.readings() ?? []);
    const inputs = [...new Map(readings.map((reading) => [reading.label, reading])).values()];
    const asBranch = ({ label, ref, children = [] }: Reading): Branch => ({
      relation: "read",
      label,
      ref,
      children: clip(children.map(asBranch)),
    });
    const children = [
      ...(typeof claim.outcome === "object" ? [problemBranch(claim.outcome)] : []),
      ...claim.needs.map((need) => ({ relation: "needs", label: describeRef(need), ref: need })),
      ...clip(inputs.filter(({ label }) => label !== parentLabel(parent)).map(asBranch)),
    ];
    const relation = claim.outcome === "inStep" ? "made by" : "wanted by";
    return { relation, label: `${parentLabel(parent)}${this.noteOn(claim)}`, ref: refTo(parent.object), children };
  }

  private noteOn({ ref, outcome }: ClaimView): string {
    const change = this.isLive ? this.changes.get(describeRef(ref)) : undefined;
    if (change) return ` (yet to ${actionOf(change)}${isRemote(ref.cluster ?? "") ? ` on ${ref.cluster}` : ""})`;
    return outcome === "inStep" ? "" : ` (${typeof outcome === "object" ? outcome.reason : "waiting"})`;
  }

  private effectsThrough(parent: ParentView): Branch[] {
    const isParent = this.isSubject(refTo(parent.object));
    const all = parent.derivations();
    const own = all.filter((derivation) => this.mentions(derivation.readings()));
    // Every item depends on what its parent's derivation read. An item that read the object itself is the better answer.
    const direct = own.filter(({ item }) => item !== undefined);
    const derivations = isParent || (own.length > 0 && direct.length === 0) ? all : direct;
    if (derivations.length === 0) return [];
    // An item that gets nothing may only know that its parent is refused.
    const isBare = derivations.every((derivation) => derivation.item !== undefined && derivation.claims().length === 0);
    const refusals = isBare ? (parent.result?.problems ?? []).filter(({ severity }) => severity === "Error") : [];
    const children = [...this.resultsOf(derivations), ...clip(refusals.map(problemBranch))];
    return isParent
      ? children
      : [{ relation: "read for", label: parentLabel(parent), ref: refTo(parent.object), children }];
  }

  private resultsOf(derivations: readonly DerivationView[]): Branch[] {
    const outputs = derivations.flatMap((derivation) => derivation.claims());
    const reasons = new Map<string, DerivationView[]>();
    for (const derivation of derivations) {
      const reason = derivation.result?.reason;
      if (reason && derivation.claims().length === 0) ensure(reasons, reason, () => []).push(derivation);
    }
    const problems = derivations.flatMap(({ result, problem }) => result?.problems ?? problem ?? []);
    const refusals = outputs.flatMap(({ outcome }) => (typeof outcome === "object" ? outcome : []));
    const failures = failuresIn(derivations.flatMap(({ result }) => result?.evidence ?? []));
    const faults = distinct([...failures, ...problems, ...refusals]);
    const isServed = failures.length === 0 && !faults.some(blocksReadiness);
    const notes = new Set(
      derivations.flatMap(({ result }) => [
        ...servedNotes(result?.notes ?? [], isServed),
        ...(result?.pending ? [result.pending] : []),
      ]),
    );
    const branches = [
      ...clip(
        outputs.map((claim) => ({
          relation: "leads to",
          label: describeRef(claim.ref) + this.noteOn(claim),
          ref: claim.ref,
        })),
      ),
      ...clip([...notes].map((label) => ({ label }))),
      ...[...reasons].map(([reason, { length, 0: first }]) => ({
        relation: "leads to nothing",
        label:
          derivations.length === 1 || !first?.item
            ? reason
            : `${reason} (${first.item}${length > 1 ? ` and ${length - 1} more` : ""})`,
      })),
      ...clip(faults.map(problemBranch)),
    ];
    return branches.length > 0 ? branches : [{ label: "leads to nothing" }];
  }

  /** For an output that is not there: what the controllers that write its kind said of its namespace. */
  private whyNotMade(): Branch[] {
    const { kind, group } = this.resource;
    return this.simulation.parents.flatMap((parent) => {
      const writesKind = parent.controller.writes?.some((written) => written.kind === kind && written.group === group);
      const reason = writesKind && parent.derivation(this.name.namespace ?? "")?.result?.reason;
      return reason
        ? [{ relation: "not made by", label: `${parentLabel(parent)}: ${reason}`, ref: refTo(parent.object) }]
        : [];
    });
  }
}
