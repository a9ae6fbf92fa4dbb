// The kinds that each controller declares. Its RBAC rules are made from them.
import { ConfigMap, Namespace, Secret } from "../../../runtime/index.js";
import { AuthorizationPolicy, DestinationRule, EnvoyFilter, Gateway, VirtualService } from "../../istio/traffic.js";
import {
  BackendTLSPolicy,
  GatewayClass,
  HTTPRoute,
  ListenerSet,
  ParentGateway,
  ReferenceGrant,
  TLSRoute,
} from "../gateway-api/kinds.js";
import { GatewayProfile } from "../profile/api.js";
import { EndpointSlice } from "./endpoints.js";
import { listenerGroups, routes } from "./live.js";
import { Pod } from "./pods.js";
import { BackendService, PeerPolicy } from "./services.js";

const POD_READS = [Namespace, Secret, ConfigMap, BackendService, Pod, ParentGateway, GatewayClass];

export const PROFILE_KINDS = {
  reads: [...listenerGroups.kinds, ...routes.kinds, ...POD_READS, EnvoyFilter],
  writes: [EnvoyFilter],
};

const reads = [
  ...listenerGroups.kinds,
  ...routes.kinds,
  ...POD_READS,
  GatewayProfile,
  AuthorizationPolicy,
  EndpointSlice,
];

export const EXPOSURE_KINDS = {
  reads: [...reads, DestinationRule, EnvoyFilter, BackendTLSPolicy, PeerPolicy],
  writes: [
    Secret,
    ConfigMap,
    DestinationRule,
    EnvoyFilter,
    BackendTLSPolicy,
    ReferenceGrant,
    Gateway,
    VirtualService,
    ListenerSet,
    HTTPRoute,
    TLSRoute,
  ],
};

/** A policy goes only after its routes, and one that was held would go on denying what a new list allows. */
const doors = [Gateway, ListenerSet, AuthorizationPolicy, VirtualService, HTTPRoute];

export const WEBHOOK_KINDS = { reads, writes: [Secret, ReferenceGrant, ...doors], doors };
