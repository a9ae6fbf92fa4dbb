// Resolves BindingPolicies into Bindings, delivers their objects to clusters, and returns their status.
import { defineController, defineKind, UserError } from "../../runtime/index.js";
import type { Controller, ControllerGroup, Flag } from "../../runtime/index.js";
import { Binding, BindingPolicy, CustomTransform, INVENTORY, ManagedCluster } from "./api.js";
import { ADOPT, MULTI_STATUS, PLACEMENT_CONTROLLER, SINGLETON_STATUS } from "./api.js";
import { borrowedCrds } from "./crds.js";
import { deliverablesOf, enclosedRecordOf, envelopeNotes, unopenedEnvelopes } from "./deliverables.js";
import { deliver, type Transport } from "./delivery.js";
import { direct } from "./direct.js";
import { registration } from "./inventory.js";
import { keptWarnings } from "./kept-clusters.js";
import { lossOfBinding } from "./losses.js";
import { AGENT_CONDITIONS, ocm } from "./ocm.js";
import { sendingWritten } from "./ocm-updates.js";
import { removalOrder } from "./order.js";
import { policyState, withEnclosed, type PolicyState } from "./policy-state.js";
import { resolve, transportWarnings } from "./resolve.js";
import { COLLECTORS_AVAILABLE, CombinedStatus, ReportNamespace, StatusCollector } from "./returns/api.js";
import { collectorChecks } from "./returns/collectors.js";
import { checkCollectors, collectorsCondition, returnsOf, returnStatus } from "./returns/index.js";
import { DeliveryPlan } from "./rollout/api.js";
import { noRollouts, rollouts } from "./rollout/index.js";
import { stagingOf } from "./rollout/staging.js";
import { destinationsOf } from "./selection.js";
import { clusterItemsOf, unknownClusterItems, withheldBy, type ClusterItem } from "./cluster-items.js";
import { HEALTH_UNSEEN, policyStatus } from "./status.js";
import type { Subject } from "./subjects.js";
import { PropertyMap } from "./templates.js";

const DELIVERY: Flag = {
  name: "delivery",
  description: "how placement gets objects to clusters; none only writes Bindings",
  default: "none",
  allowed: ["none", "ocm", "direct"],
};

// One name in every mode, so that Bindings stay ours when the mode changes. Each mode watches only what it writes
// itself, so it prunes nothing of another's.
const common = {
  name: PLACEMENT_CONTROLLER,
  for: BindingPolicy,
  readsAnyKind: true,
  // Reading Bindings shows those that others made, too.
  reads: [Binding, ManagedCluster, DeliveryPlan],
  conditions: ["Synced", ...AGENT_CONDITIONS],
  delivers: true,
};

const resolving = (): Controller =>
  defineController({
    ...common,
    writes: [defineKind({ ...Binding, loss: lossOfBinding })],
    status: ({ status }) => policyStatus(status),
    derive({ parent, read }) {
      const result = resolve(parent, true, read);
      const warnings = [...transportWarnings(parent, read), ...unopenedEnvelopes(parent.metadata.name, read)];
      return { ...result, problems: [...(result.problems ?? []), ...warnings], evidence: [HEALTH_UNSEEN] };
    },
  });

const DELIVERY_READS = [CustomTransform, PropertyMap];

const delivering = (transport: Transport): Controller =>
  defineController<BindingPolicy, ClusterItem | Subject, { mayAdopt: boolean }, PolicyState>({
    ...common,
    reads: [...common.reads, ...DELIVERY_READS, StatusCollector, ...(transport.reads ?? [])],
    // Here a Binding only tells what is delivered, so nothing goes with it.
    writes: [
      defineKind({ ...Binding, loss: () => undefined }),
      CombinedStatus,
      ReportNamespace,
      ...(transport.writes ?? []),
    ],
    reports: { labels: [SINGLETON_STATUS, MULTI_STATUS] },
    ...(transport.connect && { connect: transport.connect, clusters: transport.clusters }),
    conditions: [...common.conditions, COLLECTORS_AVAILABLE],
    removalOrder,
    statusIntervalMs: 1000,
    itemsIgnoreAnnotations: true,
    state: policyState,
    status: (input) => policyStatus(input.status, collectorsCondition(input.parent, input.problems)),
    prepare({ parent, state, read }) {
      const result = resolve(parent, false, read);
      const { name, annotations } = parent.metadata;
      const withheld = withheldBy(name, read);
      const collectors = checkCollectors(parent, read);
      const staging = stagingOf(parent, state, read);
      const notes = [...(result.notes ?? []), ...envelopeNotes(name, read), ...withheld.notes];
      const problems = [
        ...(result.problems ?? []),
        ...(staging.problems ?? []),
        ...read.memo(deliverablesOf, name).problems,
        ...withheld.problems,
        ...collectors.problems,
        ...keptWarnings(read.memo(destinationsOf, name), read),
      ];
      return {
        ...result,
        ...staging,
        state: withEnclosed(staging.state ?? state, enclosedRecordOf(name, read)),
        notes,
        problems,
        reports: collectors.reports,
        shared: { mayAdopt: annotations?.[ADOPT] === "true" },
        unknownItems: unknownClusterItems(name, read),
      };
    },
    each({ parent: { metadata }, read }) {
      const items = new Map<string, ClusterItem | Subject>(clusterItemsOf(metadata.name, read));
      for (const [key, subject] of read.memo(returnsOf, metadata.name)) items.set(key, subject);
      return items;
    },
    derive: ({ parent, shared, item, read }) =>
      "cluster" in item
        ? deliver(transport, { ...shared, policy: parent, clusterItem: item }, read)
        : returnStatus(transport, parent, item, read),
  });

export const placement: ControllerGroup = {
  name: "placement",
  optIn: true,
  flags: [DELIVERY],
  clusters: [INVENTORY.slice(1)],
  borrowedCrds,
  fleet: { flags: { delivery: "direct", instance: "sandbox" }, register: registration },
  controllers(settings) {
    const { instance } = settings;
    const mode = settings.flag(DELIVERY);
    if (mode === "none") return [resolving(), noRollouts()];
    if (instance === "default") {
      throw new UserError(
        `--delivery ${mode} needs a named --instance, so that two hubs never prune each other's objects. ` +
          "Pass one that no other hub uses, such as --instance hub-eu, and keep it.",
      );
    }
    return [
      delivering(mode === "ocm" ? sendingWritten(instance, ocm(instance)) : direct(instance)),
      rollouts([ManagedCluster, ...DELIVERY_READS]),
      collectorChecks(),
    ];
  },
};
