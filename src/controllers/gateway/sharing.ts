// On TCP, Istio drops a DENY rule's hosts and paths and keeps its test of addresses. So one webhook's allow-list would
// lock every other client out of the passthrough and TCP servers of the same pods.
import { defineIndex, nameKey, type Exclusion, type Labels, type Problem, type Reader } from "../../runtime/index.js";
import { AuthorizationPolicy, Gateway } from "../istio/traffic.js";
import { describeSelector, mayOverlap, selectorOf, serversOf } from "./servers.js";
import { asLabels } from "./unchecked.js";

const USE_OF_PODS = "use of gateway pods";

/** For `exclusive`: a passthrough Gateway and a new policy for the same pods are never in flight together. */
export const passthroughOn = (scope: Labels): Exclusion => ({ key: USE_OF_PODS, side: "passthrough", scope });

/** A policy never changes its pods, so an edit of its list waits for nothing. */
export const policyOn = (scope: Labels): Exclusion => ({ key: USE_OF_PODS, side: "policies", scope, toCreate: true });

const ALL = "all";

const guardedPods = defineIndex({
  name: "pods under webhook policies",
  over: AuthorizationPolicy,
  distinct: true,
  *entries(policy, read): Iterable<[string, { ingress: string; selector: Labels }]> {
    const owner = read.ownerOf(AuthorizationPolicy, policy);
    if (owner) yield [ALL, { ingress: owner.name, selector: asLabels(policy.spec?.selector?.matchLabels) }];
  },
});

const carriesTcp = (gateway: Gateway): boolean => serversOf(gateway).some(({ traffic }) => traffic === "tcp");

const tcpPods = defineIndex({
  name: "pods with TCP servers",
  over: Gateway,
  distinct: true,
  entries: (gateway) => (carriesTcp(gateway) ? [[ALL, selectorOf(gateway)] as const] : []),
});

const tcpGateways = defineIndex({
  name: "Gateways with TCP servers",
  over: Gateway,
  entries: (gateway) =>
    carriesTcp(gateway) ? [[describeSelector(selectorOf(gateway)), nameKey(gateway.metadata)] as const] : [],
});

export const sharedGateway = (situation: string): Problem => ({
  severity: "Error",
  reason: "SharedGateway",
  message: `${situation} on the same gateway pods, where a webhook's allow-list would lock out every passthrough and TCP client`,
  remedy: "Give webhooks gateway pods of their own, with a selector that contradicts the other's.",
});

/** Policies count while they exist, whether or not their controller is on. */
export function livePolicies(selector: Labels, read: Reader): Problem | undefined {
  const { value = [], problem } = read.attempt(() => read.lookup(guardedPods, ALL));
  if (problem && problem.reason !== "CRDMissing") return problem;
  const guarded = value.find((pods) => mayOverlap(pods.selector, selector));
  return guarded && sharedGateway(`WebhookIngress ${guarded.ingress} has policies`);
}

export function liveTcpServer(selector: Labels, read: Reader): Problem | undefined {
  const pods = read.lookup(tcpPods, ALL).find((theirs) => mayOverlap(theirs, selector));
  const [gateway] = pods ? read.lookup(tcpGateways, describeSelector(pods)) : [];
  return gateway ? sharedGateway(`Gateway ${gateway} has a passthrough or TCP server`) : undefined;
}
