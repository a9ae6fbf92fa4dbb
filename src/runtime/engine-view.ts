import { parseNameKey } from "../kube/objects.js";
import type { Clock } from "../kube/time.js";
import type { Controller } from "./api/controller.js";
import type { Identity, ParentId } from "./api/mark.js";
import { refTo, subjectOf, type Problem, type Ref } from "./api/problem.js";
import type { WorkloadTotals } from "./api/workloads.js";
import { recordOf, RECORDS, type Derivation, type Parent, type Runner } from "./derive/index.js";
import { UNTRACKED, type Graph } from "./graph.js";
import type { Cache } from "./inputs/index.js";
import { liveIn, markIn, type Claim, type Planner } from "./plan/index.js";
import type { Preview } from "./preview.js";
import type {
  ClaimView,
  ControllerView,
  DerivationView,
  HoldView,
  ObjectView,
  ParentView,
  StuckDeletion,
} from "./view.js";
import type { StepView, View, WatchView } from "./view.js";
import { controllerOf, type Writer } from "./write/index.js";

export interface Stages {
  identity: Identity;
  preview?: Preview;
  clock: Clock;
  graph: Graph;
  cache: Cache;
  runners: ReadonlyMap<string, Runner>;
  planner: Planner;
  writer: Writer;
}

const HOLD_UNDECIDED = "Deletions were held, and it cannot be told yet whether they are still due";

/** Makes the view's plain data from the stages. Nothing else reads across them. */
export class EngineView implements View {
  constructor(private readonly stages: Stages) {}

  isCurrent(): boolean {
    return this.stages.graph.isCurrent;
  }

  now(): number {
    return this.stages.clock.now();
  }

  nextDeadline(): number {
    return this.stages.planner.tables.deadlines.next;
  }

  controllers(): ControllerView[] {
    return [...this.stages.runners.values()].map((runner) => ({
      controller: runner.controller,
      lacksCrd: runner.feed.absent,
      heirs: [...runner.ceded.values()],
      parents: () => [...runner.parents.values()].map((parent) => this.parentView(runner, parent)),
    }));
  }

  controller(name: string): Controller | undefined {
    return this.stages.runners.get(name)?.controller;
  }

  parent(id: ParentId): ParentView | undefined {
    const runner = this.stages.runners.get(id.controller);
    const parent = runner?.parents.get(id.parent);
    return runner && parent && this.parentView(runner, parent);
  }

  hold(id: ParentId): HoldView | undefined {
    const { planner, runners, identity, preview } = this.stages;
    const summary = planner.gate.brake.summary(id);
    const runner = runners.get(id.controller);
    if (!summary || !runner) return undefined;
    const { addresses, ...told } = summary;
    const kind = runner.controller.for;
    const objects = (): ReturnType<HoldView["objects"]> =>
      addresses.flatMap((address) => planner.tables.sightings.place(address) ?? []);
    const ref = refTo(kind, parseNameKey(id.parent));
    const isParentGone = !runner.parents.has(id.parent);
    const isFromFiles = preview?.fromFiles ?? false;
    return { ...told, id, kind, ref, isParentGone, isFromFiles, operator: identity.operator, objects };
  }

  holds(): HoldView[] {
    return this.stages.planner.gate.brake.holders().flatMap((id) => this.hold(id) ?? []);
  }

  stuckDeletions(): StuckDeletion[] {
    const { planner, runners } = this.stages;
    return planner.tables.removals.stuck().flatMap(({ parent: id, problem }) => {
      const runner = runners.get(id.controller);
      if (!runner || runner.feed.unknown || runner.parents.has(id.parent)) return [];
      return { parent: refTo(runner.controller.for, parseNameKey(id.parent)), problem };
    });
  }

  clusters(): Map<string, WorkloadTotals> {
    return this.stages.planner.outcomes.workloads.byCluster();
  }

  objects(): ObjectView[] {
    const { tables, decisions, gate } = this.stages.planner;
    return [...tables.sightings.places()].map(({ address, kind, name, sighting }) => {
      const { verdict, fulfilled, history } = decisions.at(address) ?? {};
      const { claims } = tables.demands.at(address);
      const isFulfilled = !kind.report && fulfilled && verdict?.standing === "accepted" && claims.includes(fulfilled);
      return {
        ref: refTo(kind, name),
        live: liveIn(sighting)?.object,
        mark: markIn(sighting),
        claims: claims.map((claim) => this.claimView(claim)),
        fulfilled: isFulfilled ? { item: fulfilled.item, desired: fulfilled.desired } : undefined,
        isUnfinished: gate.isRunning(address) || history?.failure !== undefined,
      };
    });
  }

  watches(): WatchView[] {
    const { cache, runners } = this.stages;
    const now = this.now();
    return cache.followers().map((follower) => {
      const { kind, subscription, unknown, absent, brokenSince = now } = follower;
      const known = cache.doubts(UNTRACKED).has(follower) ? "doubted" : "current";
      const failed = absent ? "lacks CRD" : "unreadable";
      return {
        kind,
        subscription,
        state: !unknown ? known : unknown.problem ? failed : "loading",
        problem: unknown?.problem,
        isDeclared: [...runners.values()].some(({ declarations }) => declarations.types.has(kind.type)),
        brokenForMs: now - brokenSince,
        held: () => follower.held(),
      };
    });
  }

  steps(): StepView[] {
    const now = this.stages.clock.steady();
    return [...this.stages.writer.jobs].flatMap(([address, job]) =>
      "since" in job ? { address, controller: controllerOf(job.step), is: job.is, ageMs: now - job.since } : [],
    );
  }

  private parentView(runner: Runner, parent: Parent): ParentView {
    const { outcomes, gate } = this.stages.planner;
    const { id, object, tally, root } = parent;
    const waitsForHold = gate.brake.isUndecided(id) ? [HOLD_UNDECIDED] : [];
    const objects = outcomes.totalsOf(id);
    const { unknown } = runner.feed;
    const recordProblems = (): Problem[] =>
      RECORDS.flatMap((record) => {
        const problems = [...outcomes.totalsOf(recordOf(id.controller, record)).problems.keys()];
        // Without the others, a restart holds more than it need, or leaves a reported status behind. Nothing is lost.
        const isNeeded = record !== "reports" && record !== "parents";
        return isNeeded ? problems : problems.map((problem): Problem => ({ ...problem, severity: "Warning" }));
      });
    return {
      id,
      controller: runner.controller,
      object,
      isReportable: !unknown || unknown.problem?.failedRead === true,
      totals: {
        desired: objects.desired,
        inStep: objects.inStep,
        pending: objects.pending + waitsForHold.length,
        loading: objects.loading + tally.loading,
        unknown: tally.unknown,
        problems: objects.problems.size + tally.problems.size,
      },
      counts: tally.counts,
      waits: [...tally.waits.keys(), ...waitsForHold],
      hold: this.hold(id),
      workloads: () => outcomes.workloads.ofParent(id),
      ailing: () => outcomes.workloads.ailing(id),
      failedInStep: () => outcomes.workloads.failedInStep(id),
      result: root.latest.value,
      problems: () => [
        ...recordProblems(),
        ...runner.commonProblems(id.parent),
        ...tally.problems.keys(),
        ...objects.problems.keys(),
      ],
      writeProblems: () => [...objects.problems.keys()],
      evidence: () => [...tally.evidence.keys()],
      isFromFiles: this.stages.preview?.fromFiles ?? false,
      announcements: () => [...tally.announcements.keys()].flat(),
      derivations: () => parent.derivations().map((derivation) => this.derivationView(id, derivation)),
      derivation: (item) => {
        const derivation = parent.derivationOf(item);
        return derivation && this.derivationView(id, derivation);
      },
    };
  }

  private derivationView(id: ParentId, { role, latest, computation }: Derivation): DerivationView {
    const { demands } = this.stages.planner.tables;
    return {
      item: typeof role === "object" ? role.item : undefined,
      result: latest.value,
      problem: latest.unknown?.problem,
      claims: () => demands.of(id, role).claims.map((claim) => this.claimView(claim)),
      readings: () => computation.readings(),
    };
  }

  private claimView(claim: Claim): ClaimView {
    const { tables, outcomes } = this.stages.planner;
    const { owner, item, output, needs } = claim;
    const refAt = (address: string): Ref[] => {
      const place = tables.sightings.place(address);
      return place ? [refTo(place.kind, place.name)] : [];
    };
    return {
      parent: { controller: owner.controller, parent: owner.parent },
      item,
      ref: refTo(output.kind, output.object.metadata),
      needs: needs.flatMap(refAt),
      outcome: outcomes.of(claim),
      health: outcomes.workloads.healthOf(claim),
      subject: subjectOf(output.kind, output.object),
    };
  }
}
