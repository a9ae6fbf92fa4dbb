// The controller of DeliveryPlans. It writes only its state, which placement reads to see who must wait.
import {
  APPROVE,
  defineController,
  defineMemo,
  describeRef,
  durationMs,
  HEALTHY,
  isSuspended,
} from "../../../runtime/index.js";
import type { Controller, Health, ParentResult, PartProgress, Problem, Reader } from "../../../runtime/index.js";
import { selectsNothing } from "../../selectors.js";
import { BindingPolicy, PLACEMENT_CONTROLLER } from "../api.js";
import { healthCheckProblems } from "../health/checks.js";
import { termsOf } from "../kept-clusters.js";
import { destinationsOf, hasInvalidClusterSelector } from "../selection.js";
import { cargoOf } from "../shipments.js";
import { advance, type ClusterFacts } from "./advance.js";
import { DeliveryPlan, ROLLOUT_CONTROLLER, rolloutState, type RolloutState } from "./api.js";
import { isOverridden } from "./overrides.js";
import { clustersByStage, overridesOn } from "./plans.js";
import { reportOf } from "./report.js";
import { revisionOf, targetOf } from "./targets.js";

function healthIn({ worst, leftovers }: PartProgress): Health {
  if (worst)
    return { is: worst.is, message: `${describeRef({ ...worst.object, cluster: undefined })}: ${worst.message}` };
  return leftovers > 0 ? { is: "progressing", message: `objects are yet to be deleted: ${leftovers}` } : HEALTHY;
}

const factsOf = defineMemo({
  name: "progress of",
  compute(read, policy: string, name: string): ClusterFacts {
    const target = read.memo(targetOf, policy, name);
    if (target.id === undefined)
      return { name, isUpdated: false, isDoubted: false, health: { is: "failed", message: target.fault } };
    const progress = read.partProgress({ controller: PLACEMENT_CONTROLLER, parent: policy }, name);
    const isKnown = progress.loading === 0 && progress.total >= target.size;
    return {
      ...{ name, target: target.id, isDoubted: progress.isDoubted },
      isUpdated: isKnown && progress.inStep === progress.total && progress.leftovers === 0,
      health: isKnown ? healthIn(progress) : undefined,
    };
  },
});

const idleOverrides = defineMemo({
  name: "unused overrides of",
  compute(read, plan: string, count: string): Problem[] {
    const placed = read.memo(destinationsOf, plan).flatMap((cluster) => read.memo(overridesOn, plan, cluster));
    const cargo = read.memo(cargoOf, plan);
    return Array.from({ length: Number(count) }, (_, position) => {
      const override = placed.find((one) => one.position === position);
      if (override && cargo.some((subject) => isOverridden(override.objects, subject))) return [];
      return selectsNothing(
        `spec.overrides[${position}] matches none of the policy's ${override ? "objects" : "clusters"}`,
      );
    }).flat();
  },
});

const refusal = (reason: string, message: string, remedy: string): ParentResult<never> => ({
  problems: [{ severity: "Error", reason, message, remedy }],
});

function derive(plan: DeliveryPlan, former: RolloutState | undefined, read: Reader): ParentResult<RolloutState> {
  const { name, annotations } = plan.metadata;
  const { stages = [], overrides = [], progressDeadline } = plan.spec;
  const policy = read.get(BindingPolicy, { name });
  if (!policy)
    return refusal(
      "PolicyNotFound",
      `There is no BindingPolicy ${name}`,
      "Create it, or give this plan its policy's name.",
    );
  if (hasInvalidClusterSelector(policy))
    return refusal("InvalidSelector", `BindingPolicy ${name} is paused`, "Correct its spec.clusterSelectors.");

  const clusters = read.memo(destinationsOf, name).filter((cluster) => !read.memo(termsOf, cluster).isLeaving);
  const groups = clustersByStage(stages, clusters, read);
  const empty = groups.flatMap(({ stage, names }) =>
    names.length > 0 ? [] : selectsNothing(`Stage ${stage.name} has none of the policy's clusters, and is passed over`),
  );
  const warnings = clusters.length > 0 ? [...empty, ...read.memo(idleOverrides, name, String(overrides.length))] : [];
  warnings.push(...healthCheckProblems(plan, read));
  const revision = read.memo(revisionOf, name);
  if (stages.length === 0) return { problems: warnings, status: { revision } };
  if (read.fromFiles)
    return { problems: warnings, notes: groups.map(({ stage, names }) => `stage ${stage.name}: ${names.join(", ")}`) };

  const rollout = advance(former, {
    ...{ plan: name, revision, deadlineMs: durationMs(progressDeadline), approval: annotations?.[APPROVE] },
    stages: groups.map(({ stage, names }) => ({
      stage,
      clusters: names.map((cluster) => read.memo(factsOf, name, cluster)),
    })),
    isSuspended: isSuspended(plan) || isSuspended(policy),
    now: read.now(),
    passed: (time) => read.passed(time),
  });
  const report = reportOf(plan, rollout);
  return { ...report, problems: [...(report.problems ?? []), ...warnings], state: rollout.state };
}

export const rollouts = (reads: Controller["reads"] = []): Controller =>
  defineController({
    name: ROLLOUT_CONTROLLER,
    for: DeliveryPlan,
    reads: [BindingPolicy, ...reads],
    readsAnyKind: true,
    state: rolloutState,
    statusIntervalMs: 1000,
    derive: ({ parent, state, read }) => derive(parent, state, read),
  });

export const noRollouts = (): Controller =>
  defineController({
    name: ROLLOUT_CONTROLLER,
    for: DeliveryPlan,
    derive: () =>
      refusal(
        "NotDelivering",
        "With --delivery none another controller delivers, and knows nothing of this plan",
        "Use --delivery direct or ocm.",
      ),
  });
