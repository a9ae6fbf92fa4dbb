// What derivations tell the planner. All of it is pushed as plain values, and the planner never asks back.
import type { Labels, Metadata } from "../../kube/objects.js";
import type { ParentResult } from "../api/controller.js";
import type { Kind } from "../api/kind.js";
import type { ParentId } from "../api/mark.js";
import type { Unknown } from "../graph.js";

export type DeletionPolicy = "Delete" | "Keep";

/** What a claim needs to know of its parent. */
export interface Claimant extends ParentId {
  /** Decides contests, by age. */
  metadata: Pick<Metadata, "name" | "namespace" | "creationTimestamp" | "uid">;
  deletion: DeletionPolicy;
  /** For the objects in its namespace, or for all if it has none. */
  commonMetadata?: { labels?: Labels; annotations?: Labels };
  /** Its saved state, which must be stored before anything else of its is written. */
  state?: { address: string; isRequired: boolean };
}

/** Which of a parent's derivations speaks. `items` lists the items, and wants no objects itself. */
export type Role = "parent" | "items" | "state" | "state part" | "dependent" | { item: string };

export type Wishes = Pick<
  ParentResult<unknown>,
  "objects" | "keep" | "remove" | "leaving" | "reports" | "permission" | "causeOf"
>;

/** `new` is before the first run. An unknown keeps what was wanted, and writes nothing. Undefined ends the derivation. */
export type WishState = "new" | Wishes | Unknown | undefined;

export type ParentState =
  /** `isAssigned`: it is labelled for this instance, so what another one wrote for it is ours. */
  | {
      is: "present";
      claimant: Claimant;
      isAssigned: boolean;
      isSuspended: boolean;
      /** Whether its spec has changed since a status said that nothing was held for it. */
      isEdited: boolean;
      /** Whether that has been so at any time since this process began. */
      wasEdited: boolean;
      /** The token in its annotation. */
      approval?: string;
      unknownItems: readonly string[];
      selectsNothing: boolean | "in part";
      /** The keys in `stages` that wait. */
      waiting: ReadonlySet<string>;
    }
  /** It is labelled for another instance. */
  | { is: "ceded"; to: string }
  /** Unless its deletion was `witnessed`, it may yet come back, from a backup for instance. */
  | { is: "gone"; witnessed: boolean; deletion?: DeletionPolicy };

/** How a controller stands with its member clusters. */
export interface MemberTerms {
  /** The clusters from which nothing is to be deleted. */
  kept: ReadonlySet<string>;
  /** The address of the ledger, and the types that it lists. Undefined if writes need not wait for it. */
  ledger?: { address: string; types: ReadonlySet<string> };
}

export interface PlannerInput {
  /** Whether a controller's parents are known. */
  parents(controller: string, unknown: Unknown | undefined): void;
  /** The uid of the CRD of a controller's parents. */
  definition(controller: string, uid: string | undefined): void;
  parent(id: ParentId, state: ParentState): void;
  want(claimant: Claimant, role: Role, wishes: WishState): void;
  members(controller: string, terms: MemberTerms): void;
  /** Watches our objects of a kind: by label, unless `complete` because derivations read them all anyway. */
  watch(kind: Kind, scope?: { complete?: boolean; namespace?: string }): void;
  unwatch(type: string): void;
}
