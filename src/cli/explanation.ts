import { groupOf, type ApiResource, type ObjectName } from "../kube/objects.js";
import { describeRef, problemText, refTo, type Problem, type Ref } from "../runtime/api/problem.js";
import type { Parent } from "../runtime/derive/parent.js";
import type { Unit } from "../runtime/derive/unit.js";
import type { Reading } from "../runtime/graph.js";
import type { Claim } from "../runtime/plan/claim.js";
import type { Target } from "../runtime/plan/target.js";
import type { Change, Simulation } from "../runtime/simulate/simulate.js";
import { ensure } from "../runtime/values.js";
import { actionOf } from "./change-view.js";

export interface Branch {
  label: string;
  /** How it relates to the branch that it hangs from, as in "made by". */
  relation?: string;
  children?: Branch[];
}

const MAX_CHILDREN = 25;

function clip(branches: Branch[]): Branch[] {
  const rest = branches.length - MAX_CHILDREN;
  return rest <= 1
    ? branches
    : [...branches.slice(0, MAX_CHILDREN), { label: `and ${rest.toLocaleString("en")} more` }];
}

const parentLabel = (parent: Parent): string => describeRef(refTo(parent.object));
const targetLabel = ({ kind, name }: Target): string => describeRef(refTo(kind, name));
const problemBranch = (problem: Problem): Branch => ({
  relation: problem.severity.toLowerCase(),
  label: `${problem.reason}: ${problemText(problem)}`,
});

/** The graph of one object: what made it and from what, and what it leads to. */
export class Explanation {
  private readonly changes: Map<string, Change>;
  private readonly label: string;

  constructor(
    private readonly simulation: Simulation,
    private readonly resource: ApiResource,
    private readonly name: ObjectName,
    /** False for files, in which nothing exists yet. */
    private readonly isLive: boolean,
  ) {
    this.changes = new Map(simulation.changes.map((change) => [describeRef(change.ref), change]));
    this.label = describeRef({ apiVersion: "", kind: resource.kind, ...name });
  }

  /** Empty if no controller has anything to do with the object. */
  tree(): Required<Pick<Branch, "label" | "children">> {
    const origins = this.origins();
    // Derivations read their own outputs too, which does not make those their inputs.
    const makers = new Set(this.targets().flatMap(({ claims }) => [...claims].map(({ owner }) => owner)));
    const effects = this.simulation.parents.flatMap((parent) =>
      makers.has(parent) ? [] : this.effectsThrough(parent),
    );
    const children = [...origins, ...clip(effects)];
    return { label: this.label, children: children.length > 0 ? children : this.whyNotMade() };
  }

  private isSubject(ref: Ref | undefined): boolean {
    const { kind, group } = this.resource;
    return (
      ref?.kind === kind &&
      ref.name === this.name.name &&
      ref.namespace === this.name.namespace &&
      groupOf(ref.apiVersion) === group
    );
  }

  private mentions(readings: readonly Reading[]): boolean {
    return readings.some(({ ref, children = [] }) => this.isSubject(ref) || this.mentions(children));
  }

  private targets(): Target[] {
    return [...this.simulation.engine.world.planner.targets.byAddress.values()].filter(({ kind, name }) =>
      this.isSubject(refTo(kind, name)),
    );
  }

  private origins(): Branch[] {
    const targets = this.targets();
    const claims = targets.flatMap((target) => [...target.claims]);
    const kept = targets.flatMap(({ claims, mark }): Branch[] => {
      if (claims.size > 0 || !mark) return [];
      const parent = this.simulation.parents.find((p) => p.controller === mark.controller && p.parent === mark.parent);
      const problems = [...(parent?.tally.problems.keys() ?? [])].map(problemBranch);
      const label = parent
        ? parentLabel(parent)
        : `${mark.parent} (${mark.controller}), which is gone or not looked at`;
      return [{ relation: "kept for", label, children: clip(problems) }];
    });
    const removal = this.changes.get(this.label);
    const removed = removal && claims.length === 0 && removal.purpose !== "annotate";
    const cause = removal?.parent ? `${parentLabel(removal.parent)} does not want it` : "its parent is gone";
    return [
      ...clip(claims.map((claim) => this.originOf(claim))),
      ...kept,
      ...(removed ? [{ relation: "would be deleted", label: cause }] : []),
    ];
  }

  private originOf(claim: Claim): Branch {
    const parent = this.simulation.parents.find((candidate) => candidate === claim.owner);
    if (!parent) return { relation: "state of", label: claim.owner.controller };
    const unit = parent.items?.units.get(claim.item);
    const readings = [...(unit?.computation.readings() ?? []), ...parent.root.computation.readings()];
    const inputs = [...new Map(readings.map((reading) => [reading.label, reading])).values()];
    const asBranch = ({ label, children = [] }: Reading): Branch => ({
      relation: "read",
      label,
      children: clip(children.map(asBranch)),
    });
    const children = [
      ...(typeof claim.outcome === "object" ? [problemBranch(claim.outcome)] : []),
      ...claim.needs.map((need) => ({ relation: "needs", label: targetLabel(need) })),
      ...clip(inputs.filter(({ label }) => label !== parentLabel(parent)).map(asBranch)),
    ];
    const relation = claim.outcome === "inStep" ? "made by" : "wanted by";
    return { relation, label: `${parentLabel(parent)}${this.noteOn(claim)}`, children };
  }

  private noteOn({ target, outcome }: Claim): string {
    const change = this.isLive ? this.changes.get(targetLabel(target)) : undefined;
    if (change)
      return ` (yet to ${actionOf(change)}${target.kind.cluster.startsWith("@") || !target.kind.cluster ? "" : ` on ${target.kind.cluster}`})`;
    return outcome === "inStep" ? "" : ` (${typeof outcome === "object" ? outcome.reason : "waiting"})`;
  }

  private effectsThrough(parent: Parent): Branch[] {
    const isParent = this.isSubject(refTo(parent.object));
    const own = parent.units.filter(({ computation }) => this.mentions(computation.readings()));
    // What prepare read, every item depends on. An item that read the object itself is the better answer.
    const direct = own.filter((unit) => unit !== parent.root);
    const units = isParent || (own.length > 0 && direct.length === 0) ? parent.units : direct;
    if (units.length === 0) return [];
    const children = this.resultsOf(units);
    return isParent ? children : [{ relation: "read for", label: parentLabel(parent), children }];
  }

  private resultsOf(units: readonly Unit[]): Branch[] {
    const outputs = units.flatMap(({ wishes }) => wishes.claims);
    const reasons = new Map<string, Unit[]>();
    for (const unit of units) {
      if (unit.wishes.claims.length === 0 && unit.result?.reason)
        ensure(reasons, unit.result.reason, () => []).push(unit);
    }
    const problems = units.flatMap(({ result, unknown }) => result?.problems ?? unknown?.problem ?? []);
    const refusals = outputs.flatMap(({ outcome }) => (typeof outcome === "object" ? outcome : []));
    const notes = new Set(
      units.flatMap(({ result }) => [...(result?.notes ?? []), ...(result?.pending ? [result.pending] : [])]),
    );
    const branches = [
      ...clip(
        outputs.map((claim) => ({ relation: "leads to", label: targetLabel(claim.target) + this.noteOn(claim) })),
      ),
      ...clip([...notes].map((label) => ({ label }))),
      ...[...reasons].map(([reason, { length, 0: first }]) => ({
        relation: "leads to nothing",
        label:
          units.length === 1 || !first?.item
            ? reason
            : `${reason} (${first.item}${length > 1 ? ` and ${length - 1} more` : ""})`,
      })),
      ...clip([...new Set([...problems, ...refusals])].map(problemBranch)),
    ];
    return branches.length > 0 ? branches : [{ label: "leads to nothing" }];
  }

  /** For an output that is not there: what the controllers that write its kind said of its namespace. */
  private whyNotMade(): Branch[] {
    const { kind, group } = this.resource;
    return this.simulation.parents.flatMap((parent) => {
      const writesKind = parent.runner.writes.some((written) => written.kind === kind && written.group === group);
      const reason = writesKind && parent.items?.units.get(this.name.namespace ?? "")?.result?.reason;
      return reason ? [{ relation: "not made by", label: `${parentLabel(parent)}: ${reason}` }] : [];
    });
  }
}
