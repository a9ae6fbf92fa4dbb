// What a cluster's own labels and properties make of a revision. That is stored too, so a change of them goes through the
// stages like any other, though it is no new revision. Fields may be added, but never change meaning.
import { defineMemo, digest, type AnyObject } from "../../../runtime/index.js";
import { propertiesIn, usesTemplates } from "../templates.js";
import type { Override } from "./api.js";
import { selects } from "./plans.js";
import { bodyOf, draftOf, listingOf, planId } from "./revisions.js";

export interface Variant {
  /** The positions of the overrides that are for the cluster. */
  overrides: number[];
  /** Those that the templates use. */
  properties: Record<string, string>;
}

/** The key of the variant of a cluster that gets a revision as it is. It needs no attachment. */
export const PLAIN = "";

const variableParts = defineMemo({
  name: "templates and overrides of",
  compute(read, plan: string, revision: string): { templates: AnyObject[]; overrides: Override[] } {
    const draft = read.memo(draftOf, plan);
    const drafted = draft.id !== undefined && draft.id === revision ? draft : undefined;
    const { objects = [], overrides = [] } = drafted?.listing ?? read.memo(listingOf, plan, revision) ?? {};
    const bodies = objects.flatMap(({ body }) => drafted?.bodies.get(body) ?? read.memo(bodyOf, plan, body) ?? []);
    return { templates: bodies.filter(usesTemplates), overrides };
  },
});

/** By the cluster's labels and properties as they are now. */
export const variantOf = defineMemo({
  name: "variant for",
  compute(read, plan: string, revision: string, cluster: string): { key: string; variant: Variant } {
    const parts = read.memo(variableParts, plan, revision);
    const overrides = parts.overrides.flatMap(({ clusterSelectors }, position) =>
      selects(clusterSelectors, cluster, read) ? position : [],
    );
    const used = parts.templates.flatMap((manifest) => propertiesIn(manifest, cluster, read));
    const variant = { overrides, properties: Object.fromEntries(used) };
    return { key: overrides.length + used.length > 0 ? digest(variant) : PLAIN, variant };
  },
});

export const storedVariant = defineMemo({
  name: "stored variant",
  compute: (read, plan: string, key: string): Variant | undefined =>
    key === PLAIN ? { overrides: [], properties: {} } : (read.attachmentOf(planId(plan), key) as Variant | undefined),
});
