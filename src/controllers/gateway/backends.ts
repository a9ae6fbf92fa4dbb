// Which back end a profile uses, and the kinds that the two write between them.
import { groupOf } from "../../runtime/index.js";
import type { Backend, Served } from "./backend.js";
import { gatewayApiBackend } from "./gateway-api/index.js";
import { istioBackend } from "./istio/index.js";
import type { ListenerGroup, Pods, Route } from "./observe/index.js";

export const BACKENDS = [istioBackend, gatewayApiBackend];

export const backendFor = ({ parent }: Pods): Backend => (parent ? gatewayApiBackend : istioBackend);

export function servedBy(backend: Backend, { listenerGroups, routes }: Served): Served {
  const isIts = ({ object }: ListenerGroup | Route): boolean =>
    groupOf(object.apiVersion) === backend.gatewayKind.group;
  return { listenerGroups: listenerGroups.filter(isIts), routes: routes.filter(isIts) };
}
