// How a parent went while nobody was watching. Each has an empty ConfigMap with an owner reference to it: a dependent, in
// Kubernetes' words. The garbage collector deletes that with the parent, or strips the reference if the deletion
// orphans. A record lists the parents that had one, since a restore from a backup leaves a parent without one too.
import * as z from "zod";
import { apiVersionOf, parseNameKey, type AnyObject } from "../../../kube/objects.js";
import { ConfigMap } from "../../api/core-kinds.js";
import { defineKind, type Kind } from "../../api/kind.js";
import { parentKey, STATE_ITEMS, type Identity, type ParentId } from "../../api/mark.js";
import { output, type Output } from "../../api/output.js";
import {
  LOADING,
  Stage,
  Table,
  UNTRACKED,
  type Computation,
  type Graph,
  type Tracker,
  type Unknown,
} from "../../graph.js";
import { ensure, equal, generatedName } from "../../values.js";
import type { Claimant, ParentState, Wishes } from "../wishes.js";
import { createdAt, type Marked } from "./marked.js";
import { Records, type StoredRecord } from "../records.js";
import type { Sightings } from "./sightings.js";
import type { Preview } from "../../preview.js";

const recordSchema = z.object({
  /** The uid of the parents' CRD. Deleting that deletes them all, and their dependents, though nobody asked for it. */
  definition: z.string().optional(),
  /** Each parent, with the second in which its newest object was made. One that is newer comes from a restore. */
  parents: z.array(z.tuple([z.string(), z.number()])),
});
type ParentsRecord = z.infer<typeof recordSchema>;

/** Without it a parent works, and only its unseen deletion would be held. */
const Dependent = defineKind<ConfigMap>({ ...ConfigMap, incidental: true, report: true });

export type DeletionEvidence = "loading" | "deleted" | "orphaned" | "none";

export interface DependentsHost {
  identity: Identity;
  stateNamespace: string;
  graph: Graph;
  marked: Pick<Marked, "newest" | "since">;
  sightings: Pick<Sightings, "markedWith" | "isAnyUnknown">;
  mayWrite(): boolean;
  kindOf(controller: string): Kind | undefined;
  want(claimant: Claimant, wishes: Wishes | Unknown | undefined): void;
  areParentsKnown(controller: string, reader: Tracker): boolean;
  preview?: Preview;
}

interface Present {
  claimant: Claimant;
  computation: Computation;
}

export class Dependents {
  private readonly present = new Map<string, Present>();
  /** By controller, the parents in its record. */
  private readonly listed = new Map<string, Set<string>>();
  private readonly madeUntil = new Table<string, number>();
  private readonly definitions = new Map<string, string>();
  private readonly records = new Records(() => this.host.mayWrite());

  constructor(private readonly host: DependentsHost) {}

  setParent(id: ParentId, state: ParentState): void {
    const key = parentKey(id);
    const former = this.present.get(key);
    if (state.is === "present") {
      if (former?.claimant === state.claimant) return;
      const { claimant } = state;
      former?.computation.dispose();
      const computation = this.host.graph.add(Stage.Item, (self) => this.follow(claimant, self));
      this.present.set(key, { claimant, computation });
      return;
    }
    this.present.delete(key);
    former?.computation.dispose();
    if (former) this.host.want(former.claimant, undefined);
    if (state.is === "ceded" || state.deletion === "Keep") this.list(id, undefined);
    else if (state.witnessed) this.raise(id, this.host.marked.newest(id, UNTRACKED));
  }

  setDefinition(controller: string, uid: string): void {
    if (this.definitions.get(controller) === uid) return;
    this.definitions.set(controller, uid);
    for (const parent of this.listed.get(controller) ?? []) {
      this.list({ controller, parent }, undefined);
      this.present.get(parentKey({ controller, parent }))?.computation.invalidate();
    }
  }

  /** For an object whose parent does not exist. */
  evidenceFor(id: ParentId, object: AnyObject, reader: Tracker): DeletionEvidence {
    if (this.host.preview?.countsAsDeleted(id)) return "deleted";
    const madeUntil = this.madeUntil.get(parentKey(id), reader);
    if (!this.records.readingOf(id.controller, reader) && madeUntil === undefined) return "loading";
    if (this.isOrphaned(id, reader)) return "orphaned";
    return madeUntil !== undefined && createdAt(object) <= madeUntil ? "deleted" : "none";
  }

  recordOf(controller: string): StoredRecord<ParentsRecord> {
    return this.records.define<ParentsRecord>(controller, {
      name: "parents",
      schema: recordSchema,
      empty: { parents: [] },
      consequence: "what a resource leaves when it is deleted unseen is held",
      // With 2,000 parents that is a write every two seconds at most.
      bytesPerMs: 50,
      load: (stored) => this.load(controller, stored),
      current: (_reader, stored) => {
        if (equal(stored, this.recordFor(controller))) return stored;
        this.forgetFinished(controller);
        return this.recordFor(controller);
      },
    });
  }

  private recordFor(controller: string): ParentsRecord {
    const names = [...(this.listed.get(controller) ?? [])].sort();
    const timeOf = (parent: string): number => this.madeUntil.get(parentKey({ controller, parent }), UNTRACKED) ?? 0;
    const definition = names.length > 0 ? this.definitions.get(controller) : undefined;
    return { definition, parents: names.map((parent) => [parent, timeOf(parent)]) };
  }

  private load(controller: string, stored: ParentsRecord): void {
    // A preview does not know the uid, and goes by the record as the operator has left it.
    const definition = this.definitions.get(controller) ?? stored.definition;
    if (stored.definition !== definition) return;
    if (definition !== undefined) this.definitions.set(controller, definition);
    for (const [parent, time] of stored.parents) this.raise({ controller, parent }, time);
  }

  private dependentsOf(id: ParentId, reader: Tracker): AnyObject[] {
    const { namespace = this.host.stateNamespace } = parseNameKey(id.parent);
    const marked = this.host.sightings.markedWith(id, STATE_ITEMS.dependent, reader).map(({ object }) => object);
    // Anyone can copy the form of a mark, and a tenant must not speak for a parent in another namespace.
    return marked.filter(({ metadata }) => metadata.namespace === namespace);
  }

  private isOrphaned(id: ParentId, reader: Tracker): boolean {
    return this.dependentsOf(id, reader).some(({ metadata }) => !metadata.ownerReferences?.length);
  }

  private follow(claimant: Claimant, self: Computation): boolean {
    if (!this.records.readingOf(claimant.controller, self)) return true;
    // The parent may be gone with its CRD, and the garbage collector would then delete each new dependent.
    if (!this.host.areParentsKnown(claimant.controller, self)) {
      this.host.want(claimant, LOADING);
      return true;
    }
    const newest = this.host.marked.newest(claimant, self);
    const existing = this.dependentsOf(claimant, self);
    const hasObjects = newest !== undefined || existing.length > 0;
    const dependent = hasObjects && claimant.deletion === "Delete" ? this.dependentFor(claimant) : undefined;
    this.host.want(claimant, { objects: dependent && [dependent] });
    const isOwned = existing.some(({ metadata }) => metadata.ownerReferences?.[0]?.uid === claimant.metadata.uid);
    if (dependent && isOwned) this.raise(claimant, newest);
    else this.list(claimant, undefined);
    return true;
  }

  private dependentFor({ controller, parent, metadata: { uid } }: Claimant): Output | undefined {
    const { identity, stateNamespace } = this.host;
    const kind = this.host.kindOf(controller);
    // A parent from a file has no uid, and no garbage collector looks into another cluster.
    if (!uid || kind?.cluster !== "") return undefined;
    const { namespace = stateNamespace, name } = parseNameKey(parent);
    const metadata = {
      namespace,
      name: generatedName([identity.operator, "dependent", controller, name], identity.instance),
      ownerReferences: [{ apiVersion: apiVersionOf(kind), kind: kind.kind, name, uid }],
    };
    return output(Dependent, { metadata });
  }

  private raise(id: ParentId, time: number | undefined): void {
    if (time !== undefined && time > (this.madeUntil.get(parentKey(id), UNTRACKED) ?? -1)) this.list(id, time);
  }

  /** An entry speaks only of objects that were made before its time, so it can stay until the record changes anyway. */
  private forgetFinished(controller: string): void {
    if (this.host.sightings.isAnyUnknown()) return;
    const listed = this.listed.get(controller) ?? new Set<string>();
    for (const parent of listed) {
      const key = parentKey({ controller, parent });
      if (this.host.marked.since(key) !== undefined) continue;
      listed.delete(parent);
      this.madeUntil.set(key, undefined);
    }
  }

  private list(id: ParentId, time: number | undefined): void {
    const key = parentKey(id);
    if (this.madeUntil.get(key, UNTRACKED) === time) return;
    const listed = ensure(this.listed, id.controller, () => new Set<string>());
    if (time === undefined) listed.delete(id.parent);
    else listed.add(id.parent);
    this.madeUntil.set(key, time);
    this.records.changed();
  }
}
