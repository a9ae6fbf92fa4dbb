import type { AnyObject } from "../../../kube/objects.js";
import type { Health } from "../../api/health.js";
import { isRemote } from "../../api/kind.js";
import { parentKey, type Author, type ParentId } from "../../api/mark.js";
import { controllerFailure, subjectOf } from "../../api/problem.js";
import { AILMENTS, type AilingWorkload } from "../../api/workloads.js";
import type { ClusterProgress, ItemProgress, WorkloadTotals } from "../../api/workloads.js";
import { trackKey, type Source, type Tracker } from "../../graph.js";
import { differsMeaningfully, type Cache } from "../../inputs/index.js";
import { ensure, equal, setOrDelete } from "../../values.js";
import type { Claim } from "../claim.js";
import type { Outcome } from "../facts.js";
import { described, Sums, totalsOf, worstFirst, type AilingClaim } from "./workload-sums.js";

type Entry = ItemProgress<AnyObject>;

const NOT_LOADED: Health = { is: "progressing", message: "it has not been read yet" };
const NOT_WRITTEN: Health = { is: "progressing", message: "it does not have the current content yet" };
/** Retrying mends none of these. */
const REFUSALS = new Set(["Conflict", "Forbidden", "Rejected"]);

function healthBy({ output }: Claim, outcome: Outcome, live: AnyObject | undefined): Health {
  if (typeof outcome === "object") {
    const { message } = outcome;
    // A failed read in our own cluster says nothing of the one that the object stands for.
    if (outcome.failedRead) return { is: "unknown", message, isSilent: isRemote(output.kind.cluster) };
    return { is: outcome.terminal || REFUSALS.has(outcome.reason) ? "failed" : "progressing", message };
  }
  if (outcome !== "inStep" || !live) return outcome === "loading" ? NOT_LOADED : NOT_WRITTEN;
  try {
    const health = output.health?.(live as never);
    if (health && [...AILMENTS, "healthy"].includes(health.is)) return health;
    throw new Error("health must return what healthOf does");
  } catch (error) {
    return { is: "unknown", message: controllerFailure(error).message };
  }
}

/** An object that is due to be pruned. Without a cluster it is in the operator's own. */
export interface Leftover {
  parent: ParentId;
  cluster?: string;
}

const keyOf = (parent: ParentId, within = ""): string => `${parentKey(parent)}|${within}`;

const gistOf = (entry?: Entry): unknown => entry && [entry.health, entry.isInStep, entry.isLoading];

/** The health of each claim that has one, and its sums per parent and cluster. No derivation runs to keep them current. */
export class Workloads {
  private readonly entries = new Map<Claim, Entry>();
  /** By parent, then cluster. */
  private readonly sums = new Map<string, Map<string, Sums>>();
  private readonly leftovers = new Map<string, Leftover>();
  private readonly itemReaders = new Map<string, Source>();
  private readonly clusterReaders = new Map<string, Source>();

  constructor(
    private readonly cache: Pick<Cache, "doubts">,
    private readonly changed: (parent: ParentId) => void,
  ) {}

  /** An undefined outcome ends the claim. */
  set(claim: Claim, outcome: Outcome | undefined, live?: AnyObject): void {
    const { output, owner } = claim;
    const before = this.entries.get(claim);
    if (!before && !output.health) return;
    const after = outcome && output.health && entryFor(claim, outcome, live);
    setOrDelete(this.entries, claim, after);
    const isSame = equal(gistOf(before), gistOf(after));
    const readers = this.itemReaders.get(keyOf(owner, claim.item));
    if (readers && (!isSame || differsMeaningfully(output.kind, before?.object, after?.object))) readers.changed();
    if (isSame) return;
    this.edit(owner, subjectOf(output.kind, output.object).cluster, (sums) => {
      if (before) sums.add(claim, before, -1);
      if (after) sums.add(claim, after, 1);
    });
    this.changed(owner);
  }

  setLeftover(address: string, leftover: Leftover | undefined): void {
    const before = this.leftovers.get(address);
    if (equal(before, leftover)) return;
    setOrDelete(this.leftovers, address, leftover);
    if (leftover) this.edit(leftover.parent, leftover.cluster, (sums) => sums.leftovers++);
    if (before) this.edit(before.parent, before.cluster, (sums) => sums.leftovers--);
  }

  /** `claims` are the item's. */
  ofItem(author: Author, claims: readonly Claim[], reader: Tracker): Entry | undefined {
    trackKey(this.itemReaders, keyOf(author, author.item), reader);
    return claims.flatMap((claim) => this.entries.get(claim) ?? []).at(-1);
  }

  ofCluster(parent: ParentId, cluster: string, reader: Tracker): Omit<ClusterProgress, "unlisted" | "isHeld"> {
    trackKey(this.clusterReaders, keyOf(parent, cluster), reader);
    const sums = this.sums.get(parentKey(parent))?.get(cluster) ?? new Sums();
    const isDoubted = [...this.cache.doubts(reader)].some(({ kind }) => sums.types.has(kind.type));
    return { ...totalsOf([sums]), leftovers: sums.leftovers, isDoubted };
  }

  ofParent(parent: ParentId): WorkloadTotals {
    return totalsOf(this.sumsOf(parent));
  }

  byCluster(): Map<string, WorkloadTotals> {
    const members = new Map<string, Sums[]>();
    for (const [cluster, sums] of [...this.sums.values()].flatMap((ofParent) => [...ofParent])) {
      if (isRemote(cluster) && sums.counts.total > 0) ensure(members, cluster, () => []).push(sums);
    }
    return new Map([...members].map(([name, all]) => [name, totalsOf(all)]));
  }

  /** Worst first. */
  ailing(parent: ParentId): AilingWorkload[] {
    return this.ailingClaims(parent).sort(worstFirst).map(described);
  }

  failedInStep(parent: ParentId): AilingWorkload[] {
    const failed = this.ailingClaims(parent).filter(([, { is }]) => is === "failed");
    return failed.filter(([claim]) => this.entries.get(claim)?.isInStep).map(described);
  }

  healthOf(claim: Claim): Health | undefined {
    return this.entries.get(claim)?.health;
  }

  /** Whether exactly these claims are counted. */
  addsUp(claims: readonly Claim[]): boolean {
    const judged = claims.filter(({ output }) => output.health);
    const { total } = totalsOf([...this.sums.values()].flatMap((ofParent) => [...ofParent.values()]));
    return total === judged.length && judged.every((claim) => this.entries.has(claim));
  }

  private sumsOf(parent: ParentId): Sums[] {
    return [...(this.sums.get(parentKey(parent))?.values() ?? [])];
  }

  private ailingClaims(parent: ParentId): AilingClaim[] {
    return this.sumsOf(parent).flatMap(({ ailing }) => [...ailing]);
  }

  private edit(parent: ParentId, cluster = "", change: (sums: Sums) => unknown): void {
    const ofParent = ensure(this.sums, parentKey(parent), () => new Map<string, Sums>());
    const sums = ensure(ofParent, cluster, () => new Sums());
    change(sums);
    if (sums.counts.total + sums.leftovers === 0) ofParent.delete(cluster);
    if (ofParent.size === 0) this.sums.delete(parentKey(parent));
    this.clusterReaders.get(keyOf(parent, cluster))?.changed();
  }
}

function entryFor(claim: Claim, outcome: Outcome, object: AnyObject | undefined): Entry {
  return {
    object,
    health: healthBy(claim, outcome, object),
    isInStep: outcome === "inStep",
    isLoading: outcome === "loading",
  };
}
