// What comes back from the clusters to the hub: reported state, and CombinedStatus.
import {
  defineMemo,
  timestamp,
  type Condition,
  type Problem,
  type Reader,
  type Result,
} from "../../../runtime/index.js";
import { Binding, type BindingPolicy } from "../api.js";
import type { Transport } from "../delivery.js";
import { isClusterCredential } from "../inventory.js";
import { hasInvalidClusterSelector, selectionOf, wantsStatus } from "../selection.js";
import { ON_HUB } from "../cluster-items.js";
import { itemKey, type Subject } from "../subjects.js";
import { COLLECTORS_AVAILABLE } from "./api.js";
import { collectorNames, collectorsOf } from "./collectors.js";
import { combinedStatus } from "./combined-status.js";
import { reportedState } from "./reported-state.js";

/** One item for each object of which something is to come back. */
export const returnsOf = defineMemo({
  name: "objects whose status is wanted by",
  compute(read, policy: string): [string, Subject][] {
    const subjects = read
      .memo(selectionOf, policy)
      .types.flatMap(({ type, objects }) =>
        objects.flatMap(({ namespace, name, withheld, modulations }) =>
          !withheld && wantsStatus(modulations) ? { type, namespace, name } : [],
        ),
      );
    return subjects.map((subject) => [itemKey(ON_HUB, subject), subject]);
  },
});

export function returnStatus(transport: Transport, policy: BindingPolicy, subject: Subject, read: Reader): Result {
  if (read.fromFiles || hasInvalidClusterSelector(policy) || isClusterCredential(subject, read)) return {};
  const state = reportedState(policy.metadata.name, subject, transport, read);
  const combined = combinedStatus(policy, subject, transport, read);
  return { ...state, ...combined, problems: [...(state.problems ?? []), ...(combined.problems ?? [])] };
}

const COLLECTOR_MISSING = "CollectorUnavailable";

/** Undefined for a policy that names no collector. */
export function collectorsCondition(policy: BindingPolicy, problems: readonly Problem[]): Condition | undefined {
  if (collectorNames(policy).length === 0) return undefined;
  const type = COLLECTORS_AVAILABLE;
  const missing = problems.find(({ reason }) => reason === COLLECTOR_MISSING);
  return missing
    ? { type, status: "False", reason: "ReconcileError", message: missing.message }
    : { type, status: "True", reason: "ReconcileSuccess", message: "Every StatusCollector can be used" };
}

/** Warns of collectors that cannot be used, on the policy and in its Binding's status. */
export function checkCollectors(policy: BindingPolicy, read: Reader): Required<Pick<Result, "problems" | "reports">> {
  const problems = [...collectorsOf(policy, read)].flatMap(([name, compiled]): Problem[] => {
    const { collector, faults } = compiled ?? {};
    const message = `StatusCollector ${name} ${faults ? `cannot be used: ${faults[0]}` : "does not exist"}`;
    const remedy = "Create or correct it. Its results are left out meanwhile.";
    return collector ? [] : [{ severity: "Warning", reason: COLLECTOR_MISSING, message, remedy }];
  });
  const condition = collectorsCondition(policy, problems);
  const binding = condition && read.output(Binding, policy.metadata);
  if (!condition || !binding) return { problems, reports: [] };
  const { name, uid, generation } = binding.metadata;
  const unmoved = binding.status?.conditions?.find(
    ({ type, status }) => type === condition.type && status === condition.status,
  );
  const conditions = [{ ...condition, lastTransitionTime: unmoved?.lastTransitionTime ?? timestamp(read.now()) }];
  return {
    problems,
    reports: [
      { kind: Binding, metadata: { name, uid, generation }, status: { observedGeneration: generation, conditions } },
    ],
  };
}
