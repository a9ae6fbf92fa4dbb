// Names what a clause would select, if its resource were not among those that KubeStellar never selects.
import { defineIndex, defineKind, defineMemo, nameKey, plainType, someOf } from "../../runtime/index.js";
import type { AnyObject, ApiResource, Index, KubeObject, Problem } from "../../runtime/index.js";
import { BindingPolicy } from "./api.js";
import { isExcluded, matches, passesType, rulesIn } from "./clauses.js";
import { candidateRules, namespaceLabelsIfKnown } from "./rule-index.js";
import { reasonToWithhold } from "./withheld.js";

/** The ones that applications come with. The others are a cluster's own records, and too busy to watch for a warning. */
const WATCHED = new Set(["apiservices", "flowschemas", "prioritylevelconfigurations", "endpoints", "endpointslices"]);

type Summary = KubeObject & { isHubsOwn: boolean };

const summarise = (object: AnyObject): object => ({ isHubsOwn: reasonToWithhold(object) !== undefined });

const leftOutOfType = (type: ApiResource): Index<Summary, string> =>
  defineIndex({
    name: `${type.plural} left out by`,
    over: defineKind<Summary>({ ...type, project: summarise }),
    entries({ metadata, isHubsOwn }, read) {
      const rules = isHubsOwn ? [] : candidateRules(type, metadata, read);
      const passed = rules.filter(({ rule }) =>
        matches(rule, type, metadata, (ns) => namespaceLabelsIfKnown(ns, read)),
      );
      const policies = new Set(passed.map(({ policy }) => policy));
      return [...policies].map((policy) => [policy, `${type.kind} ${nameKey(metadata)}`] as const);
    },
  });

const leftOut = (subject: string, { plural }: ApiResource): Problem => ({
  severity: "Warning",
  reason: "Withheld",
  message: `${subject}: the hub's own ${plural} are never delivered`,
  remedy: "Put the manifests in an envelope, or leave them out of spec.downsync.",
});

export const leftOutBy = defineMemo({
  name: "objects left out by",
  compute(read, policy: string): Problem[] {
    const rules = rulesIn(read.get(BindingPolicy, { name: policy })?.spec.downsync);
    if (rules.length === 0) return [];
    const excluded = read.discovery().resources.filter(isExcluded).map(plainType);
    return excluded.flatMap((type) => {
      const { plural } = type;
      const relevant = rules.filter((rule) => passesType(rule, type));
      const explicit = relevant.find(({ resources }) => resources?.includes(plural));
      if (explicit) return leftOut(`spec.downsync[${explicit.position}].resources`, type);
      if (relevant.length === 0 || !WATCHED.has(plural)) return [];
      const { value: names, problem } = read.attempt(() => read.lookup(leftOutOfType(type), policy));
      // Nothing that is delivered rests on these, so an account that may not list them loses only the warning.
      return problem || names.length === 0 ? [] : leftOut(someOf(names, undefined, 10), type);
    });
  },
});
