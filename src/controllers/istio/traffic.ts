// This folder has Istio's kinds, and the flags that describe the mesh.
import type { IDestinationRule } from "@kubernetes-models/istio/networking.istio.io/v1beta1/DestinationRule";
import type { IGateway } from "@kubernetes-models/istio/networking.istio.io/v1beta1/Gateway";
import type { IVirtualService } from "@kubernetes-models/istio/networking.istio.io/v1beta1/VirtualService";
import type { IAuthorizationPolicy } from "@kubernetes-models/istio/security.istio.io/v1beta1/AuthorizationPolicy";
import type { KubeObject } from "../../runtime/index.js";
import { istioKind } from "./kind.js";

const group = "networking.istio.io";
/** Gateway API needs none of these. */
const optional = true;

export type Gateway = KubeObject & Pick<IGateway, "spec">;
export const Gateway = istioKind<Gateway>({ group, optional, kind: "Gateway", plural: "gateways", shortNames: ["gw"] });

export type VirtualService = KubeObject & Pick<IVirtualService, "spec">;
export const VirtualService = istioKind<VirtualService>({
  group,
  optional,
  kind: "VirtualService",
  plural: "virtualservices",
  shortNames: ["vs"],
});

export type DestinationRule = KubeObject & Pick<IDestinationRule, "spec">;
export const DestinationRule = istioKind<DestinationRule>({
  group,
  optional,
  kind: "DestinationRule",
  plural: "destinationrules",
  shortNames: ["dr"],
});

export interface AuthorizationPolicy extends KubeObject {
  /** The published types are older than targetRefs. */
  spec?: IAuthorizationPolicy["spec"] & { targetRefs?: { group: string; kind: string; name: string }[] };
}
export const AuthorizationPolicy = istioKind<AuthorizationPolicy>({
  group: "security.istio.io",
  optional,
  kind: "AuthorizationPolicy",
  plural: "authorizationpolicies",
  shortNames: ["ap"],
});

export interface EnvoyFilter extends KubeObject {
  spec?: { workloadSelector?: { labels?: Record<string, string> }; configPatches?: object[] };
}
/** Whoever may write one can do anything to the proxies of its namespace. */
export const EnvoyFilter = istioKind<EnvoyFilter>({
  group,
  optional,
  kind: "EnvoyFilter",
  plural: "envoyfilters",
  version: "v1alpha3",
  otherVersions: [],
  howToPermit: "Add the gateway pods' namespace to the chart's allowFrom.namespaces.",
});
