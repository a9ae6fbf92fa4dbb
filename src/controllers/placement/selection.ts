import {
  compareText,
  defineIndex,
  defineKind,
  defineMemo,
  digest,
  ensure,
  isSavedState,
  plainType,
} from "../../runtime/index.js";
import { isValidSelector, Namespace, nameKey, own, refTo } from "../../runtime/index.js";
import type { AnyObject, ApiResource, Index, KubeObject, ObjectName, Problem, Reader } from "../../runtime/index.js";
import { Binding, BindingPolicy, DELIVERED_TO, ManagedCluster, type Modulations } from "./api.js";
import { clustersIn, entriesIn, entryKey } from "./binding-entries.js";
import { canMatch, combined, isExcluded, matches, rulesIn, type Rule } from "./clauses.js";
import { contentsOf, type Contents, type SelectedEnvelope } from "./envelopes/contents.js";
import { ENVELOPE_KINDS, isEnvelope } from "./envelopes/manifests.js";
import { withoutHubFields } from "./hub-fields.js";
import { resourceKey } from "./names.js";
import { mayHavePlan } from "./rollout/plans.js";
import { candidateRules, namespaceLabelsIfKnown } from "./rule-index.js";
import { reasonToWithhold, type Withheld } from "./withheld.js";

/** All that is held of an object beside its metadata: no body, and so no Secret value. */
interface Summary extends KubeObject {
  content: string;
  withheld?: Withheld;
}

// The uid is in the digest because a recreated object is a new one to KubeStellar's transport controller.
const summarise = (object: AnyObject): Omit<Summary, keyof KubeObject> => ({
  content: digest([object.metadata.uid, withoutHubFields(object)]),
  withheld: reasonToWithhold(object),
});

export interface Selected extends ObjectName {
  /** The digest of its deliverable content. */
  content: string;
  /** A version at which it had that content. Objects from files have none. */
  resourceVersion?: string;
  withheld?: Withheld;
  isEnvelope?: boolean;
  modulations: Modulations;
  /** The positions of the clauses that select it. */
  clauses: number[];
}

/** A type, a whole group or everything, whose objects cannot be known now. */
interface Gap {
  group?: string;
  plural?: string;
  problem: Problem;
}

export const isInGap = (gaps: readonly Gap[], group: string, plural: string): boolean =>
  gaps.some((gap) => gap.group === group && (gap.plural ?? plural) === plural);

export interface Selection {
  /** Every type that the policy can match and that could be listed. */
  types: { type: ApiResource; objects: readonly Selected[] }[];
  gaps: Gap[];
}

interface Demand {
  policy: string;
  modulations: Modulations;
}

const demandsKey = (name: ObjectName): string => `demands on ${nameKey(name)}`;
const envelopesKey = (policy: string): string => `envelopes of ${policy}`;

export const wantsReportedState = (modulations: Modulations): boolean =>
  !!(modulations.wantSingletonReportedState ?? modulations.wantMultiWECReportedState);

export const wantsStatus = (modulations: Modulations): boolean =>
  wantsReportedState(modulations) || !!modulations.statusCollectors;

/** The modulations of each object in a policy's Binding. */
const listedBy = defineMemo({
  name: "objects in the Binding",
  compute(read, name: string): Record<string, Modulations> {
    const entries = entriesIn(read.get(Binding, { name }));
    return Object.fromEntries(entries.map((entry) => [entryKey(entry), combined([entry])]));
  },
});

/** Files each object under the policies that select it. */
const selectedOfType = (type: ApiResource): Index<Summary, Demand> =>
  defineIndex({
    name: `selected ${type.plural}`,
    over: defineKind<Summary>({ ...type, project: summarise }),
    *entries(object, read) {
      if (isSavedState(object)) return;
      const { metadata, content, withheld } = object;
      const byPolicy = new Map<string, Rule[]>();
      for (const { policy, rule } of candidateRules(type, metadata, read)) {
        if (!matches(rule, type, metadata, (namespace) => namespaceLabelsIfKnown(namespace, read))) continue;
        const identity = `${type.group}/${type.plural}/${nameKey(metadata)}`;
        const modulations = rule.onlyListed ? own(read.memo(listedBy, policy), identity) : rule.modulations;
        if (modulations) ensure(byPolicy, policy, () => []).push({ ...rule, modulations });
      }
      const { namespace, name, resourceVersion } = metadata;
      // One that another hub delivered here is not passed on, like any other object.
      const isOpened = isEnvelope(object) && metadata.annotations?.[DELIVERED_TO] === undefined;
      for (const [policy, rules] of byPolicy) {
        const modulations = combined(rules.map((rule) => rule.modulations));
        const clauses = rules.map((rule) => rule.position);
        const selected = { policy, namespace, name, resourceVersion, content, withheld, modulations, clauses };
        yield [policy, { ...selected, isEnvelope: isOpened }];
        if (isOpened) yield [envelopesKey(policy), { policy, modulations, namespace, name, clauses }];
        else if (Object.keys(modulations).length > 0 || read.memo(mayHavePlan, policy))
          yield [demandsKey(metadata), { policy, modulations }];
      }
    },
  });

function listSelected(key: string, type: ApiResource, rules: readonly Rule[], read: Reader): readonly Selected[] {
  // The index takes an unreadable Namespace for no match. This read fails then, so that nothing is dropped.
  if (rules.some((rule) => rule.namespaceSelectors)) read.get(Namespace, { name: "default" });
  return read.lookup(selectedOfType(type), key) as readonly (Demand & Selected)[];
}

const typeUnavailable = (cause: string): Problem => ({
  severity: "Error",
  reason: "TypeUnavailable",
  message: `Cannot tell which objects are selected, because ${cause}`,
  remedy: "Repair or remove that API, or leave it out with apiGroup. Its objects stay as they are meanwhile.",
});

export const selectionOf = defineMemo({
  name: "objects selected by",
  compute(read, policy: string): Selection {
    const rules = rulesIn(read.get(BindingPolicy, { name: policy })?.spec.downsync);
    const selection: Selection = { types: [], gaps: [] };
    if (rules.length === 0) return selection;
    const { resources, unavailable } = read.discovery();
    for (const type of resources.map(plainType)) {
      const relevant = rules.filter((rule) => canMatch(rule, type));
      if (relevant.length === 0) continue;
      const { value: objects, problem } = read.attempt(() => listSelected(policy, type, relevant, read));
      if (problem) selection.gaps.push({ group: type.group, plural: type.plural, problem });
      else selection.types.push({ type, objects });
    }
    for (const { message, ...type } of unavailable) {
      if (rules.some((rule) => canMatch(rule, type)))
        selection.gaps.push({ ...type, problem: typeUnavailable(message) });
    }
    return selection;
  },
});

export const enclosedFor = defineMemo({
  name: "objects in the envelopes of",
  compute(read, name: string): Contents {
    const policy = read.get(BindingPolicy, { name });
    const rules = rulesIn(policy?.spec.downsync);
    const envelopes: SelectedEnvelope[] = [];
    let unlisted: Problem | undefined;
    for (const type of ENVELOPE_KINDS.map(plainType)) {
      const relevant = rules.filter((rule) => canMatch(rule, type));
      if (relevant.length === 0) continue;
      const { value: selected = [], problem } = read.attempt(() =>
        listSelected(envelopesKey(name), type, relevant, read),
      );
      unlisted ??= problem;
      for (const { clauses, modulations, ...at } of selected)
        envelopes.push({ ref: refTo(defineKind(type), at), clauses, createOnly: modulations.createOnly });
    }
    if (!policy || (envelopes.length === 0 && !unlisted)) return { objects: [], problems: [] };
    return contentsOf(policy, envelopes, unlisted, read);
  },
});

const enclosedDemands = defineIndex({
  name: "demands on the enclosed",
  over: BindingPolicy,
  *entries({ metadata: { name: policy }, spec }, read): Iterable<[string, Demand]> {
    const hasPlan = read.memo(mayHavePlan, policy);
    if (!hasPlan && !spec.downsync?.some(({ createOnly }) => createOnly)) return;
    const { value: contents, problem } = read.attempt(() => read.memo(enclosedFor, policy));
    // That policy reports it, and delivers nothing new. It must not stop all the others.
    if (problem) return;
    for (const object of contents.objects) {
      if (object.withheld || !(hasPlan || object.createOnly)) continue;
      yield [resourceKey(object), { policy, modulations: combined([object]) }];
    }
  },
});

/** Such a policy is paused. To pass over the selector would delete workloads because of a typo. */
export const hasInvalidClusterSelector = ({ spec }: BindingPolicy): boolean =>
  spec.clusterSelectors?.every(isValidSelector) === false;

export const isPaused = defineMemo({
  name: "invalid cluster selector in",
  compute(read, policy: string): boolean {
    const parent = read.get(BindingPolicy, { name: policy });
    return parent !== undefined && hasInvalidClusterSelector(parent);
  },
});

export const registeredClusters = (read: Reader): string[] =>
  read.list(ManagedCluster).map(({ metadata }) => metadata.name);

/** A paused policy keeps the clusters that it last selected, which its Binding still lists. */
export const destinationsOf = defineMemo({
  name: "clusters selected by",
  compute(read, policy: string): string[] {
    if (read.memo(isPaused, policy)) {
      const last = new Set(clustersIn(read.get(Binding, { name: policy })));
      return registeredClusters(read).filter((name) => last.has(name));
    }
    const selectors = read.get(BindingPolicy, { name: policy })?.spec.clusterSelectors ?? [];
    const clusters = selectors.flatMap((selector) => read.list(ManagedCluster, { selector }));
    return [...new Set(clusters.map(({ metadata }) => metadata.name))].sort(compareText);
  },
});

/** An envelope may hold a kind that the hub does not serve, or another version than it prefers. */
const versionOnHub = defineMemo({
  name: "preferred version of",
  compute(read, group: string, plural: string, lastKnown: string): string | undefined {
    const { resources, unavailable } = read.discovery();
    const served = resources.find((type) => type.group === group && type.plural === plural);
    return served?.version ?? (unavailable.some((type) => type.group === group) ? lastKnown : undefined);
  },
});

/** A memo, since every cluster's copy of the object asks. */
const demandsOnObject = defineMemo({
  name: "policies with terms for the object",
  confidential: true,
  compute(read, type: ApiResource, object: ObjectName): readonly Demand[] {
    const version = isExcluded(type) ? undefined : read.memo(versionOnHub, type.group, type.plural, type.version);
    const served = version && { ...type, version };
    const onHub = served ? read.lookup(selectedOfType(served), demandsKey(object)) : [];
    return [...onHub, ...read.lookup(enclosedDemands, resourceKey({ type, ...object }))];
  },
});

/** The policies that select an object and ask for something special: by their clauses, or by a DeliveryPlan. */
export const demandsOn = (type: ApiResource, { namespace, name }: ObjectName, read: Reader): readonly Demand[] =>
  read.memo(demandsOnObject, type, { namespace, name });
