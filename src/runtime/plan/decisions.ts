import { idOf, parentKey, parseAddress, STATE_ITEMS, type Identity, type ParentId } from "../api/mark.js";
import { subjectOf } from "../api/problem.js";
import { Stage, UNTRACKED, type Computation, type Graph, type Tracker } from "../graph.js";
import { shrink } from "../inputs/index.js";
import { NONE, type Claim } from "./claim.js";
import { asSucceeded } from "./tables/completions.js";
import { decide } from "./object/decide.js";
import type { Echoes } from "./tables/echoes.js";
import type { Action, History, Neighbour, Proposer, Step, StepResult, Verdict } from "./facts.js";
import type { Gate } from "./gate.js";
import { historyAfter, startInPreview, startOf } from "./object/history.js";
import { asIncidental, type Outcomes } from "./tables/outcomes.js";
import { heldByAnother } from "./object/problems.js";
import { liveIn, markIn, type Place } from "./tables/sightings.js";
import type { Leftover } from "./tables/workloads.js";
import { kindAt, TrackedFacts, type Tables } from "./tracked-facts.js";
import type { Preview } from "../preview.js";

/** The planner's own memory of one address. */
export interface Decision {
  readonly computation: Computation;
  verdict?: Verdict;
  history: History;
  fulfilled?: Claim;
}

export interface DecisionsHost {
  identity: Identity;
  graph: Graph;
  gate: Gate;
  outcomes: Outcomes;
  echoes: Echoes;
  preview?: Preview;
  threw(controller: string, error: unknown): void;
}

const NO_HISTORY: History = {};

/** A held step is no work in progress. Its parent's hold says why, and a rival that waits for it is told. */
function whileHeld(place: Place, verdict: Verdict, holder: ParentId): Verdict {
  const { standing, outcome, cleanup, winner, loss } = verdict;
  const isRival = winner && loss && parentKey(winner.owner) !== parentKey(loss.author);
  const wait = isRival ? heldByAnother(place, holder) : "blocked";
  return {
    ...verdict,
    standing: standing === "lost" ? "pending" : standing,
    outcome: outcome === "pending" ? wait : outcome,
    cleanup: cleanup === "pending" ? "blocked" : cleanup,
  };
}

/** Decides each address again whenever one of its facts changes, and proposes the steps that follow. */
export class Decisions implements Proposer {
  private readonly byAddress = new Map<string, Decision>();

  constructor(
    private readonly tables: Tables,
    private readonly host: DecisionsHost,
  ) {}

  at(address: string): Readonly<Decision> | undefined {
    return this.byAddress.get(address);
  }

  changed(address: string): void {
    const known = this.byAddress.get(address);
    // At once, since a Job whose TTL is 0 may be gone again before its next decision.
    if (known?.fulfilled) this.tables.completions.observe(this.tables.sightings.place(address), known.fulfilled);
    if (known) return known.computation.invalidate();
    const computation = this.host.graph.add(Stage.Decision, (self) => this.run(address, self));
    this.byAddress.set(address, { computation, history: NO_HISTORY });
  }

  /** Whether an address is known to be wanted again, or to hold nothing of ours. */
  isOver(address: string, reader: Tracker): boolean {
    const { sightings, demands } = this.tables;
    const feed = sightings.feedOf(parseAddress(address).type, reader);
    if (feed?.unknown) return feed.absent;
    const place = sightings.place(address);
    const { standing, action, isSpared, loss } = this.byAddress.get(address)?.verdict ?? {};
    if (loss) return false;
    if (!place || !markIn(place.sighting)) return place?.sighting.is !== "doubted";
    if (liveIn(place.sighting)?.object.metadata.deletionTimestamp) return true;
    const isWanted = demands.at(address).claims.length > 0 && (standing === "accepted" || action?.claim !== undefined);
    return isWanted || isSpared === true;
  }

  started({ address, claim, author, purpose }: Step): void {
    const { order } = this.tables;
    if (author && purpose !== "read") this.host.echoes.begin(address, author);
    if (claim) order.link(address, [...order.needsOf(address), ...claim.needs]);
  }

  finished(step: Step, result: StepResult): void {
    const { address } = step;
    const { sightings, deadlines } = this.tables;
    const decision = this.byAddress.get(address);
    if (!decision) return;
    if (result.is !== "unsent") {
      if (result.found) sightings.learn(address, result.found.object, result.found.formerUid);
      else sightings.doubt(address);
    }
    const now = deadlines.clock.now();
    decision.history = historyAfter(decision.history, step, this.asCached(step, result), now, decision.fulfilled);
    if (step.purpose === "withdraw" && result.is === "done") decision.fulfilled = undefined;
    this.changed(address);
  }

  verdictOn(place: Place, { history, fulfilled, verdict }: Readonly<Decision>, reader: Tracker): Verdict {
    const past = { history, fulfilled, wasLost: verdict?.standing === "lost" };
    return decide(new TrackedFacts(this.tables, place, past, reader));
  }

  /** What the server made of a write is later compared with what the cache holds, so both must have one form. */
  private asCached({ kind }: Step, result: StepResult): StepResult {
    if (result.is !== "done" || !result.found.object) return result;
    return { is: "done", found: { object: shrink(kind, result.found.object, this.host.identity.operator) } };
  }

  private run(address: string, self: Computation): boolean {
    const { sightings, order } = this.tables;
    const decision = this.byAddress.get(address) as Decision;
    const place = sightings.place(address);
    const mark = place && markIn(place.sighting);
    const needs = mark?.needs?.filter((need) => sightings.trackAddress(need, self)) ?? NONE;
    const isRunning = this.host.gate.isRunning(address);
    order.link(address, isRunning ? [...needs, ...order.needsOf(address)] : needs);
    if (isRunning) {
      if (place) this.publishWhileRunning(place, decision);
      return true;
    }
    this.host.echoes.end(address);
    if (place && this.isOfInterest(place)) this.judge(place, decision, self);
    else this.drop(address, decision);
    return true;
  }

  private isOfInterest({ address, sighting }: Place): boolean {
    const { demands, order, sightings } = this.tables;
    const mayBeOurs =
      sighting.is === "ours" || sighting.is === "doubted" || (sighting.is === "absent" && sighting.by === "departure");
    return mayBeOurs || demands.isWanted(address) || order.isNeeded(address) || sightings.isRead(address);
  }

  private judge(place: Place, decision: Decision, self: Computation): void {
    const { address, sighting } = place;
    const verdict = this.verdictOn(place, decision, self);
    const { action, standing, outcome, winner, threw } = verdict;
    if (threw) this.host.threw(threw.controller, threw.error);
    decision.verdict = verdict;
    if (standing === "accepted" && winner) {
      // An upcoming loss says whether its object has been seen in step.
      if (verdict.loss && !decision.fulfilled) self.invalidate();
      decision.fulfilled = winner;
      this.tables.completions.observe(place, winner);
    }
    if (!action) winner?.rest();
    if (decision.history.failure && !action && (outcome === "inStep" || standing === "accepted")) {
      decision.history = { ...decision.history, failure: undefined };
      self.invalidate();
    }
    const isUnwatched = liveIn(sighting)?.isWatched === false;
    if (!isUnwatched || !action) this.tables.sightings.follow(address, isUnwatched);
    const { loss, meanwhile } = verdict;
    const holder = loss && this.host.gate.brake.holderOf(address, self);
    this.publish(place, holder ? whileHeld(place, verdict, holder) : verdict);
    const stepFor = (taken: Action): Step => this.stepFor(place, taken, decision.history);
    const step = action && stepFor(action);
    this.host.gate.propose(address, step && meanwhile ? { ...step, meanwhile: stepFor(meanwhile) } : step, loss);
  }

  private stepFor({ address, kind, name, sighting }: Place, action: Action, history: History): Step {
    const { claims, removals } = this.tables.demands.at(address);
    const claim = action.write ? action.claim : claims[0];
    const author = claim ? { item: claim.item, ...idOf(claim.owner) } : (markIn(sighting) ?? removals.at(-1)?.owner);
    const notBefore = this.host.preview ? startInPreview(history) : startOf(history, action);
    const judged = liveIn(sighting)?.object;
    const { trigger } = this.host.graph;
    return {
      address,
      kind,
      name,
      author,
      notBefore,
      failure: history.failure,
      judged,
      trigger,
      proposer: this,
      ...action,
    };
  }

  /** Tells the claims how they stand, and other decisions how the object does. */
  private publish(place: Place, { standing, outcome, winner, cleanup, isDone, leaves }: Verdict): void {
    const { address, sighting } = place;
    const { outcomes } = this.host;
    const { claims, removals } = this.tables.demands.at(address);
    const isListed = this.tables.sightings.seen(place) === sighting;
    const mark = markIn(sighting);
    const incidental = place.kind.incidental === true || mark?.item === STATE_ITEMS.dependent;
    const seen = isListed && (mark || outcome === "inStep") ? liveIn(sighting)?.object : undefined;
    const live = isDone && winner ? asSucceeded(winner.desired) : seen;
    let refused: Set<string> | undefined;
    for (const claim of claims) {
      const hasLost = winner && !claim.wantsSameAs(winner);
      if (hasLost && claim.owner !== winner.owner) (refused ??= new Set()).add(parentKey(claim.owner));
      outcomes.set(claim, hasLost ? heldByAnother(place, winner.owner) : outcome, live);
    }
    const parent = removals.at(-1)?.owner ?? mark;
    outcomes.setCleanup(
      address,
      cleanup && parent && { parent: idOf(parent), outcome: incidental ? asIncidental(cleanup) : cleanup },
    );
    const isLeftover = claims.length === 0 && standing === "pending" && !incidental;
    outcomes.workloads.setLeftover(address, isLeftover ? this.leftoverAt(place) : undefined);
    this.tables.removals.set(address, leaves?.rank, leaves?.stuck);
    const isTroubled = typeof outcome === "object" || outcome === "blocked";
    const isLoading = sighting.is === "doubted" || !isListed;
    const health = winner && outcomes.workloads.healthOf(winner);
    this.tables.lost.set(address, standing === "lost" || undefined);
    this.tables.neighbours.set(address, {
      standing,
      isTroubled,
      isLoading,
      refused,
      health,
      ...this.presenceOf(place),
      ...(isDone && { exists: "ours" }),
    });
  }

  /** A verdict waits for the step's result. Meanwhile the object is not taken to fulfil a claim that came later. */
  private publishWhileRunning(place: Place, { verdict }: Decision): void {
    const { neighbours, demands } = this.tables;
    const former = neighbours.get(place.address, UNTRACKED) as Neighbour;
    const { claims } = demands.at(place.address);
    const isOutdated =
      former.standing === "accepted" && claims.length > 0 && !claims.includes(verdict?.winner as Claim);
    neighbours.set(place.address, { ...former, ...this.presenceOf(place), ...(isOutdated && { standing: "pending" }) });
  }

  private leftoverAt(place: Place): Leftover | undefined {
    const live = liveIn(place.sighting);
    if (live?.is !== "ours") return undefined;
    const kind = kindAt(place, this.tables.controllers.get(live.mark.controller));
    return { parent: idOf(live.mark), cluster: subjectOf(kind, live.object).cluster };
  }

  private presenceOf({ address, sighting }: Place): Pick<Neighbour, "exists" | "isClaimed"> {
    return { exists: liveIn(sighting)?.is ?? false, isClaimed: this.tables.demands.at(address).claims.length > 0 };
  }

  private drop(address: string, decision: Decision): void {
    this.host.gate.propose(address, undefined);
    this.host.outcomes.setCleanup(address, undefined);
    this.host.outcomes.workloads.setLeftover(address, undefined);
    this.tables.removals.set(address, undefined);
    this.tables.neighbours.set(address, undefined);
    this.tables.lost.set(address, undefined);
    this.tables.completions.forget(address);
    this.tables.sightings.forget(address);
    this.byAddress.delete(address);
    decision.computation.dispose();
  }
}
