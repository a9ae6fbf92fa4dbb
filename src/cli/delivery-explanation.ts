// One object on many clusters, with a line for each state that it is in and each kind that shaped it.
import { nameKey } from "../kube/objects.js";
import { describeRef, problemText, refTo, someOf, type Ref } from "../runtime/api/problem.js";
import { stageKeyOf } from "../runtime/api/stages.js";
import { ensure, equal } from "../runtime/values.js";
import type { ClaimView, ParentView, Reading } from "../runtime/view.js";
import { clip, type Branch } from "./branch.js";

const MAX_NAMED = 5;

function grouped(pairs: readonly (readonly [group: string, name: string])[]): [string, string][] {
  const groups = new Map<string, Set<string>>();
  for (const [group, name] of pairs) ensure(groups, group, () => new Set<string>()).add(name);
  return [...groups].map(([group, names]) => [group, someOf([...names].sort(), undefined, MAX_NAMED)]);
}

const objectsIn = (readings: readonly Reading[]): Ref[] =>
  readings.flatMap(({ ref, isAbsent, children = [] }) => (ref && !isAbsent ? [ref] : objectsIn(children)));

/** `stateOf` gives what is yet to be done for a claim, if anything is. */
export function deliveryBranch(
  parent: ParentView,
  claims: readonly ClaimView[],
  isSubject: (ref: Ref) => boolean,
  stateOf: (claim: ClaimView) => string | undefined,
): Branch {
  const states = claims.map((claim) => {
    const { outcome, health, item, subject } = claim;
    const stage = parent.result?.stages?.get(stageKeyOf(item));
    const ailment = health && health.is !== "healthy" ? `${health.is}, ${health.message}` : "healthy";
    const isWaiting = stage?.waits ? outcome !== "inStep" : stage?.isBehind;
    const wait =
      stage?.waits || ailment === "healthy" ? "waits for its stage" : `waits for its stage, and is ${ailment}`;
    const state = typeof outcome === "object" ? problemText(outcome) : (stateOf(claim) ?? (isWaiting ? wait : ailment));
    return [stage ? `${state} (stage ${stage.name})` : state, subject.cluster ?? ""] as const;
  });
  const own = describeRef(refTo(parent.object));
  const inputs = claims
    .flatMap(({ item }) => objectsIn(parent.derivation(item)?.readings() ?? []))
    .filter((ref) => !isSubject(ref) && describeRef(ref) !== own);
  const carriers = claims.flatMap(({ ref, subject }) => (equal(ref, subject) ? [] : ref));
  const byKind = (relation: string, refs: readonly Ref[]): Branch[] =>
    grouped(refs.map((ref) => [ref.kind, nameKey(ref)])).map(([kind, names]) => ({
      relation,
      label: `${kind} ${names}`,
      ref: refs.find((ref) => ref.kind === kind && nameKey(ref) === names),
    }));
  return {
    relation: "delivered by",
    label: own,
    ref: refTo(parent.object),
    children: [
      ...clip(grouped(states).map(([label, clusters]) => ({ relation: `on ${clusters}`, label }))),
      ...byKind("in", carriers),
      ...byKind("read", inputs),
    ],
  };
}
