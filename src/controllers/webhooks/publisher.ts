// A WebhookIngress as the gateway code sees it.
import type { Problem, Reader } from "../../runtime/index.js";
import {
  collisionsOn,
  listenerGroupKey,
  holderNamed,
  isOwnListenerGroup,
  seniorityOf,
  WEBHOOKS,
} from "../gateway/index.js";
import type { Publication, Publisher, Request } from "../gateway/index.js";
import { WebhookIngress } from "./api.js";
import { neighbourhoodOf, wildcardConflict } from "./neighbours.js";
import { isSameHostAndPods, livePlacements, placementOf } from "./placement.js";

export const ingressRequest = ({ metadata, spec }: WebhookIngress): Request => ({
  controller: WEBHOOKS,
  metadata: seniorityOf(metadata),
  profile: spec.gatewayProfile,
  use: "Webhooks",
  hosts: [spec.host.toLowerCase()],
  via: spec.gateway,
});

function obstacles(publication: Publication, read: Reader): Problem[] {
  const { metadata, socket, gateway } = publication;
  const at = placementOf(publication);
  const wildcard = wildcardConflict(neighbourhoodOf(metadata.name, at, read), at.host);
  // A route that is live has hidden the wildcard already, and to remove it would only add an outage.
  const isLive =
    wildcard && livePlacements(metadata.name, gateway.namespace, read).some((live) => isSameHostAndPods(live, at));
  const isFormer = (key: string): boolean =>
    key !== listenerGroupKey(socket, gateway) && isOwnListenerGroup(publication)(read.memo(holderNamed, key) ?? {});
  // One with a former Gateway of its own ends when the routes have moved, which a refusal would prevent.
  const problems = collisionsOn(socket, read).flatMap(({ gateways, problem }) =>
    gateways.some(isFormer) ? [] : problem,
  );
  if (wildcard) problems.unshift(isLive ? { ...wildcard, severity: "Warning" } : wildcard);
  return problems;
}

export const ingressPublisher: Publisher<WebhookIngress> = {
  kind: WebhookIngress,
  requestOf: ingressRequest,
  livePods: ({ metadata, gateway }, read) => livePlacements(metadata.name, gateway.namespace, read),
  obstacles,
};
