// On TCP, Istio drops a DENY rule's hosts and paths and keeps its test of addresses. So one webhook's allow-list would
// lock every other client out of the passthrough and TCP servers of the same pods.
import { defineIndex } from "../../../runtime/index.js";
import type { Attempt, Exclusion, Labels, Problem, Reader } from "../../../runtime/index.js";
import { AuthorizationPolicy } from "../../istio/traffic.js";
import { describeDeparted } from "../claims.js";
import {
  carriesTcp,
  departedOn,
  listenerGroups,
  EXPOSURE,
  reachOfPolicy,
  sharesPods,
  titleOf,
  WEBHOOKS,
} from "../observe/index.js";
import type { Pods, Reach } from "../observe/index.js";

const USE_OF_PODS = "use of gateway pods";

/** For `exclusive`: a passthrough Gateway and a new policy for the same pods are never in flight together. */
export const passthroughOn = (scope: Labels): Exclusion => ({ key: USE_OF_PODS, side: "passthrough", scope });

/** A policy never changes its pods, so an edit of its list waits for nothing. */
export const policyOn = (scope: Labels): Exclusion => ({ key: USE_OF_PODS, side: "policies", scope, toCreate: true });

const ALL = "all";
const OWN_PODS = "Give webhooks gateway pods of their own.";

const guardedPods = defineIndex({
  name: "pods under webhook policies",
  over: AuthorizationPolicy,
  distinct: true,
  *entries(policy, read): Iterable<[string, { ingress: string; reach: Reach }]> {
    const owner = read.ownerOf(AuthorizationPolicy, policy);
    if (owner?.controller === WEBHOOKS) yield [ALL, { ingress: owner.name, reach: reachOfPolicy(policy) }];
  },
});

/** The pods that have TCP servers, and those that have Exposures. */
const podsInUse = listenerGroups.index({
  name: "uses of pods",
  distinct: true,
  *entries(listenerGroup): Iterable<[string, Reach]> {
    if (carriesTcp(listenerGroup)) yield ["tcp", listenerGroup.reach];
    if (listenerGroup.owner?.controller === EXPOSURE) yield [EXPOSURE, listenerGroup.reach];
  },
});

const tcpGateways = listenerGroups.index({
  name: "Gateways with TCP servers",
  entries: (listenerGroup) =>
    carriesTcp(listenerGroup) ? [[JSON.stringify(listenerGroup.reach), titleOf(listenerGroup)] as const] : [],
});

export const sharedGateway = (situation: string): Problem => ({
  severity: "Error",
  reason: "SharedGateway",
  isConflict: true,
  message: `${situation} on the same gateway pods, where a webhook's allow-list would lock out every passthrough and TCP client`,
  remedy: OWN_PODS,
});

/** The WebhookIngress that has policies on these pods. They count while they exist, whether or not their controller is on. */
function ingressWithPoliciesOn(pods: Pods, read: Reader): Attempt<string | undefined> {
  const { value = [], problem } = read.attempt(() => read.lookup(guardedPods, ALL));
  return problem?.failedRead
    ? { problem }
    : { value: value.find(({ reach }) => sharesPods(pods, reach, read))?.ingress };
}

export function webhookPolicyConflict(pods: Pods, read: Reader): Problem | undefined {
  const { value: ingress, problem } = ingressWithPoliciesOn(pods, read);
  return ingress
    ? sharedGateway(`WebhookIngress ${ingress} has policies`)
    : (problem ?? reservedPodsConflict(pods, "policies", read));
}

/** Why pods are not free for the other use yet, though the parent that had them has gone. */
export function reservedPodsConflict(pods: Pods, use: "policies" | "passthrough", read: Reader): Problem | undefined {
  const former = departedOn(pods, use, read);
  return former && sharedGateway(`${describeDeparted(former)} had ${use}`);
}

const sharedPods = (others: string): Problem => ({
  severity: "Warning",
  reason: "SharedGateway",
  message: `${others} the same gateway pods. Each new EventSource or changed list cuts every open connection there, watches too`,
  remedy: OWN_PODS,
});

/** For an Exposure that terminates TLS. */
export function besideWebhooks(pods: Pods, read: Reader): Problem | undefined {
  const { value: ingress, problem } = ingressWithPoliciesOn(pods, read);
  return ingress ? sharedPods(`WebhookIngress ${ingress} uses`) : problem && { ...problem, severity: "Warning" };
}

export const besideExposures = (pods: Pods, read: Reader): Problem | undefined =>
  podsInUse(EXPOSURE, read).some((reach) => sharesPods(pods, reach, read)) ? sharedPods("Exposures use") : undefined;

export function tcpServerConflict(pods: Pods, read: Reader): Problem | undefined {
  const reach = podsInUse("tcp", read).find((theirs) => sharesPods(pods, theirs, read));
  const [gateway] = reach ? tcpGateways(JSON.stringify(reach), read) : [];
  return gateway ? sharedGateway(`${gateway} has a passthrough or TCP server`) : undefined;
}
