// Istio's rules for whether a proxy sees a pod's inbound traffic, and for the mode that it then applies.
import { byAge, compareText, matchesSelector, type Labels, type Reader } from "../../runtime/index.js";
import { DATAPLANE, isMeshed, PeerAuthentication } from "../istio/peers.js";
import type { PodShape } from "./pods.js";

const INJECT = "sidecar.istio.io/inject";
const REVISION = "istio.io/rev";
const INTERCEPTION = "sidecar.istio.io/interceptionMode";
const AMBIENT_BYPASS = "ambient.istio.io/bypass-inbound-capture";
const INCLUDED = "traffic.sidecar.istio.io/includeInboundPorts";
const EXCLUDED = "traffic.sidecar.istio.io/excludeInboundPorts";

/** The label outranks the annotation, and any value but "false" leaves the choice to the namespace. */
const refusesSidecar = ({ labels, annotations }: PodShape): boolean =>
  (labels[INJECT] ?? annotations[INJECT]) === "false";

function getsSidecar(pod: PodShape, namespace: Labels): boolean {
  if (refusesSidecar(pod)) return false;
  if (namespace["istio-injection"]) return namespace["istio-injection"] === "enabled";
  return !!namespace[REVISION] || !!pod.labels[REVISION] || pod.labels[INJECT] === "true";
}

function getsAmbient({ labels }: PodShape, namespace: Labels): boolean {
  return labels[DATAPLANE] === "ambient" || (namespace[DATAPLANE] === "ambient" && labels[DATAPLANE] !== "none");
}

export function proxyFor(pod: PodShape, namespace: Labels): "sidecar" | "ambient" | "none" {
  if (pod.hostNetwork) return "none";
  if (pod.proxy && pod.proxy !== "pending") return pod.proxy;
  if (!pod.proxy && getsSidecar(pod, namespace)) return "sidecar";
  return getsAmbient(pod, namespace) ? "ambient" : "none";
}

/** The setting of its own that keeps a pod without a proxy out of the mesh, if it has one. */
export function optOutOf(pod: PodShape, namespace: Labels): string | undefined {
  if (pod.hostNetwork) return "hostNetwork";
  if (!isMeshed(namespace)) return undefined;
  if (namespace[DATAPLANE] === "ambient" && pod.labels[DATAPLANE] === "none") return `${DATAPLANE}: none`;
  return refusesSidecar(pod) ? `${INJECT}: "false"` : undefined;
}

/** The annotation by which a port's traffic goes round the proxy. */
export function bypassOf({ annotations }: PodShape, proxy: "sidecar" | "ambient", port: number): string | undefined {
  if (proxy === "ambient") return /^(1|t|true)$/i.test(annotations[AMBIENT_BYPASS] ?? "") ? AMBIENT_BYPASS : undefined;
  const lists = (value: string): boolean => value.split(",").some((entry) => Number(entry) === port);
  if (annotations[INTERCEPTION] === "NONE") return INTERCEPTION;
  const included = annotations[INCLUDED] ?? "*";
  // Istio heeds the exclusions only beside the wildcard.
  if (included.trim() !== "*") return lists(included) ? undefined : INCLUDED;
  return lists(annotations[EXCLUDED] ?? "") ? EXCLUDED : undefined;
}

export const selectorIn = ({ spec }: PeerAuthentication): Labels => spec?.selector?.matchLabels ?? {};

export const hasSelector = (policy: PeerAuthentication): boolean => Object.keys(selectorIn(policy)).length > 0;

/** Oldest first. In previews some have no age, and of those ours are the newer. */
export function policiesIn(namespace: string, read: Reader): PeerAuthentication[] {
  const ageOf = (policy: PeerAuthentication): string =>
    policy.metadata.creationTimestamp ?? (read.ownerOf(PeerAuthentication, policy) ? "~~" : "~");
  return read
    .list(PeerAuthentication, { namespace })
    .toSorted((a, b) => compareText(ageOf(a), ageOf(b)) || byAge(a, b));
}

export interface Ruling {
  isStrict: boolean;
  /** The policy that selects the pod by its labels. Its mode may be inherited. */
  policy?: PeerAuthentication;
}

/** The narrowest mode that is set wins: port, workload, namespace, mesh. In each scope only the oldest policy counts. */
export function rulingOn(
  labels: Labels,
  port: number,
  policies: PeerAuthentication[],
  meshWide: () => PeerAuthentication[],
): Ruling {
  const policy = policies.find((one) => hasSelector(one) && matchesSelector({ matchLabels: selectorIn(one) }, labels));
  const ifSet = (mode?: string): string | undefined => (mode === "UNSET" ? undefined : mode);
  const defaultIn = (scope: PeerAuthentication[]): string | undefined =>
    ifSet(scope.find((one) => !hasSelector(one))?.spec?.mtls?.mode);
  const own = ifSet(policy?.spec?.portLevelMtls?.[port]?.mode) ?? ifSet(policy?.spec?.mtls?.mode);
  const mode = own ?? defaultIn(policies) ?? defaultIn(meshWide());
  return { isStrict: mode === "STRICT", policy };
}
