import * as z from "zod";
import { nameKey, plainType, type AnyObject, type ApiResource, type ObjectName } from "../../../kube/objects.js";
import { defineKind, type Kind } from "../../api/kind.js";
import { addressOf, idOf, parentKey, type Identity, type ParentId } from "../../api/mark.js";
import { resourceSchema } from "../../api/resource-schema.js";
import { REPORTED_BY, type StatusReport } from "../../api/status-report.js";
import { Stage, Table, Unknown, type Computation, type Graph } from "../../graph.js";
import type { Cache, Feed } from "../../inputs/index.js";
import { ensure, equal, generatedName } from "../../values.js";
import { decideReport, reportHistoryAfter, type ReportHistory } from "./decide-report.js";
import type { Role, Wishes } from "../wishes.js";
import { roleKey } from "../tables/demands.js";
import type { Proposer, Step, StepResult } from "../facts.js";
import type { Fates } from "../tables/fates.js";
import type { Gate } from "../gate.js";
import type { Outcomes } from "../tables/outcomes.js";
import type { StoredRecord } from "../records.js";

const recordSchema = z.object({ kinds: z.array(resourceSchema) });

export interface ReportsHost {
  identity: Identity;
  graph: Graph;
  cache: Pick<Cache, "feed" | "learn">;
  fates: Pick<Fates, "parent" | "areWishesKnown">;
  gate: Pick<Gate, "propose" | "isRunning">;
  outcomes: Pick<Outcomes, "setCleanup">;
  now(): number;
}

interface Watch {
  kind: Kind;
  feed: Feed;
  stop(): void;
}

/** One object whose status is reported, or was. */
interface Subject {
  watch: Watch;
  name: ObjectName;
  computation: Computation;
  /** By derivation. */
  wishes: Map<string, { owner: ParentId; report: StatusReport }>;
  history: ReportHistory;
}

/** Apart from the object's own, since it may be an output too. */
const addressFor = ({ type }: Kind, name: ObjectName): string => `${addressOf(type, name)}|status`;

/** The statuses that one controller puts on others' objects. It follows those objects by their label. */
export class Reports implements Proposer {
  private readonly reporter: string;
  private readonly watches = new Map<string, Watch>();
  private readonly kinds = new Table<"all", ApiResource[]>();
  private readonly subjects = new Map<string, Subject>();
  private readonly byRole = new Map<string, readonly StatusReport[]>();

  constructor(
    private readonly host: ReportsHost,
    private readonly controller: string,
    private readonly labels: readonly string[],
  ) {
    this.reporter = generatedName([host.identity.instance], host.identity.operator, controller);
  }

  /** An unknown leaves the statuses as they are. */
  want(owner: ParentId, role: Role, wishes: Wishes | Unknown | undefined): void {
    const key = roleKey(owner, role);
    const before = this.byRole.get(key) ?? [];
    const after =
      wishes instanceof Unknown ? before.map(({ kind, metadata }) => ({ kind, metadata })) : (wishes?.reports ?? []);
    if (equal(before, after)) return;
    if (after.length > 0) this.byRole.set(key, after);
    else this.byRole.delete(key);
    for (const { kind, metadata } of before) this.touch(kind, metadata).wishes.delete(key);
    for (const report of after)
      this.touch(report.kind, report.metadata).wishes.set(key, { owner: idOf(owner), report });
  }

  private follow(resource: ApiResource): Watch {
    const kind = defineKind({ ...plainType(resource), fields: ["status"] });
    const known = this.watches.get(kind.type);
    if (known) return known;
    const feed = this.host.cache.feed(kind, { selector: { matchLabels: { [REPORTED_BY]: this.reporter } } });
    const stop = feed.subscribe(({ before, after }) => this.touch(kind, ((after ?? before) as AnyObject).metadata));
    const watch = { kind, feed, stop };
    this.watches.set(kind.type, watch);
    this.publishKinds();
    return watch;
  }

  /** The kinds that are reported on, so that a status is taken back even if its parent went while we were down. */
  record(): StoredRecord<z.infer<typeof recordSchema>> {
    const keyOf = ({ group, kind }: ApiResource): string => `${group}/${kind}`;
    let recorded = new Set<string>();
    return {
      name: "reports",
      schema: recordSchema,
      empty: { kinds: [] },
      consequence: "a reported status may be left behind after a restart",
      load: ({ kinds }) => {
        // What was in the record before, and is not followed, has been tidied away.
        for (const kind of kinds) if (!recorded.has(keyOf(kind))) this.follow(kind);
        recorded = new Set(kinds.map(keyOf));
      },
      current: (reader) => ({ kinds: this.kinds.get("all", reader) ?? [] }),
    };
  }

  finished(step: Step, result: StepResult): void {
    const { address, kind, name, judged } = step;
    const subject = this.subjects.get(address) as Subject;
    if (result.is !== "unsent" && result.found)
      this.host.cache.learn(kind, name, result.found.object, judged?.metadata.uid);
    subject.history = reportHistoryAfter(subject.history, step, result, this.host.now());
    subject.computation.invalidate();
  }

  /** Stops following the kinds on which nothing is reported any more. */
  tidy(): void {
    const used = new Set([...this.subjects.values()].map(({ watch }) => watch));
    for (const [type, watch] of this.watches) {
      if (used.has(watch) || (watch.feed.unknown && !watch.feed.absent)) continue;
      watch.stop();
      this.watches.delete(type);
    }
    this.publishKinds();
  }

  private publishKinds(): void {
    const kinds = [...this.watches.keys()].sort().map((type) => (this.watches.get(type) as Watch).kind);
    this.kinds.set("all", kinds.map(plainType));
  }

  private touch(kind: Kind, { namespace, name }: ObjectName): Subject {
    const address = addressFor(kind, { namespace, name });
    const subject = ensure(this.subjects, address, (): Subject => ({
      watch: this.follow(kind),
      name: { namespace, name },
      computation: this.host.graph.add(Stage.Decision, (self) => this.decide(address, self)),
      wishes: new Map(),
      history: {},
    }));
    subject.computation.invalidate();
    return subject;
  }

  private decide(address: string, self: Computation): boolean {
    const { fates, gate, outcomes } = this.host;
    const subject = this.subjects.get(address) as Subject;
    if (gate.isRunning(address)) return true;
    const { watch, name, wishes, history } = subject;
    const { kind, feed } = watch;
    self.track(feed.availability);
    const live = feed.absent ? undefined : feed.store.objects.get(nameKey(name));
    const wish = [...wishes.values()].find(
      ({ owner, report }) => report.status && !fates.parent(parentKey(owner), self)?.isSuspended,
    );
    const isUnwanted = wishes.size === 0 && fates.areWishesKnown(this.controller, self);
    const { reporter, labels } = this;
    const verdict =
      !feed.unknown && (wish || isUnwanted)
        ? decideReport({ kind, name, reporter, labels, live, report: wish?.report, history, now: this.host.now() })
        : undefined;

    const author = wish?.owner ?? { controller: this.controller, parent: "" };
    const step: Step | undefined = verdict && {
      address,
      kind,
      name,
      author,
      purpose: "report",
      write: verdict.write,
      notBefore: verdict.notBefore,
      failure: history.failure,
      judged: live,
      trigger: this.host.graph.trigger,
      proposer: this,
    };
    gate.propose(address, step);
    outcomes.setCleanup(address, verdict?.problem && wish && { parent: wish.owner, outcome: verdict.problem });
    if (wishes.size === 0 && !live) {
      this.subjects.delete(address);
      self.dispose();
    }
    return true;
  }
}
