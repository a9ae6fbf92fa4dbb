// Istio takes a Service's DestinationRules from the first namespace that has any: the pod's, the Service's, the root.
// So a rule of ours hides the others from every pod of its namespace, whatever it selects.
import { byAge, defineIndex, equal, nameKey, parseNameKey, type Labels, type Reader } from "../../../runtime/index.js";
import { DestinationRule } from "../../istio/traffic.js";
import {
  asFields,
  asLabels,
  asText,
  recordsIn,
  isExportedTo,
  mayOverlap,
  selectsWithin,
  wildcardsOver,
} from "../observe/index.js";
import type { Fields } from "../observe/index.js";
import type { UpstreamService, Subset, TrafficPolicy } from "./settings.js";

export interface RuleContent {
  trafficPolicy?: TrafficPolicy;
  subsets?: Subset[];
}

export interface Inheritance {
  /** What the selected pods, and the namespace's other pods, would lose to a rule of ours. */
  selected?: RuleContent;
  others?: RuleContent;
  /** The rules that those come from. */
  sources: string[];
  /** A rule that Istio merges with ours has the one top-level policy. */
  hasTopLevelPolicy: boolean;
  /** Rules beside ours with another selector. A pod that both select uses only the older. */
  rivals: { rule: string; createdAt: string; selectsOurPods: boolean }[];
}

const foreignRules = defineIndex({
  name: "others' DestinationRules by host",
  over: DestinationRule,
  entries(rule, read) {
    const key = `${rule.metadata.namespace} ${asText(rule.spec?.host)}`;
    return read.ownerOf(DestinationRule, rule) ? [] : [[key, nameKey(rule.metadata)] as const];
  },
});

export const podsOf = ({ spec }: DestinationRule): Labels | undefined =>
  spec?.workloadSelector ? asLabels(asFields(spec.workloadSelector).matchLabels) : undefined;

export const subsetsIn = (rule: DestinationRule | undefined): Subset[] =>
  recordsIn(rule?.spec?.subsets).filter((subset): subset is Subset & Fields => typeof subset.name === "string");

function merged(rules: readonly DestinationRule[]): RuleContent | undefined {
  const trafficPolicy = rules.find(({ spec }) => spec?.trafficPolicy)?.spec?.trafficPolicy;
  const subsets = rules
    .flatMap(subsetsIn)
    .filter((subset, index, all) => all.findIndex(({ name }) => name === subset.name) === index);
  return trafficPolicy || subsets.length > 0 ? { trafficPolicy, ...(subsets.length > 0 && { subsets }) } : undefined;
}

/** The rules of one namespace for the narrowest form of the host that has any, the oldest first. */
function narrowestIn(
  namespace: string,
  host: string,
  counts: (rule: DestinationRule) => boolean,
  read: Reader,
): { rules: DestinationRule[]; isExact: boolean } {
  const [shortName = "", home] = host.split(".");
  const forms = [namespace === home ? [host, shortName] : [host], ...wildcardsOver(host).map((form) => [form])];
  for (const [index, spellings] of forms.entries()) {
    const rules = spellings
      .flatMap((spelling) => read.lookup(foreignRules, `${namespace} ${spelling}`))
      .flatMap((key) => read.get(DestinationRule, parseNameKey(key)) ?? [])
      .filter(counts);
    if (rules.length > 0) return { rules: rules.sort(byAge), isExact: index === 0 };
  }
  return { rules: [], isExact: false };
}

export function inheritanceAt(
  { namespace, selector, host }: UpstreamService,
  rootNamespace: string,
  read: Reader,
): Inheritance {
  const isForAll = (rule: DestinationRule): boolean => !podsOf(rule) && isExportedTo(rule, namespace);
  // In the root namespace, a rule that is exported is a default for the mesh, and comes last.
  const isLocal = (rule: DestinationRule): boolean =>
    !!podsOf(rule) || (isForAll(rule) && (namespace !== rootNamespace || !isExportedTo(rule, "")));
  const local = narrowestIn(namespace, host, isLocal, read);
  const fallbackNamespaces = local.rules.length > 0 ? [] : [host.split(".")[1] ?? "", rootNamespace];
  const fallbacks = fallbackNamespaces.map((other) => narrowestIn(other, host, isForAll, read));
  const { rules } = fallbacks.find((found) => found.rules.length > 0) ?? local;

  const selectsOurPods = (rule: DestinationRule): boolean =>
    !!podsOf(rule) && selectsWithin(selector, podsOf(rule) ?? {});
  const forAll = rules.filter(isForAll);
  const forOurPods = rules.filter(selectsOurPods);
  const beside = local.isExact ? rules.filter((rule) => podsOf(rule)) : [];
  const joined = beside.filter((rule) => equal(podsOf(rule), selector));
  const narrowest = forOurPods.length > 0 ? forOurPods : forAll;
  const inForce = joined.length > 0 ? [] : narrowest;
  return {
    selected: merged(inForce),
    others: local.isExact ? undefined : merged(forAll),
    sources: [...new Set([...inForce, ...(local.isExact ? [] : forAll)])].map(({ metadata }) => nameKey(metadata)),
    hasTopLevelPolicy: joined.some(({ spec }) => spec?.trafficPolicy),
    rivals: beside
      .filter((rule) => !joined.includes(rule) && mayOverlap(podsOf(rule) ?? {}, selector))
      .map((rule) => ({
        rule: nameKey(rule.metadata),
        createdAt: rule.metadata.creationTimestamp ?? "",
        selectsOurPods: selectsOurPods(rule),
      })),
  };
}
