import { generatedName, nameKey, output, refTo, type Output } from "../../runtime/index.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import type { Endpoint } from "./endpoints.js";
import { prefixOf, type EventSource } from "./event-source.js";
import { placementRecord, routeName, type Placement } from "./placement.js";
import { policyRef } from "./policy.js";
import type { RoutedEndpoint } from "./service.js";

/** One EventSource, as one WebhookIngress publishes it. */
export interface Subject {
  ingress: string;
  eventSource: EventSource;
}

type HttpRule = NonNullable<NonNullable<VirtualService["spec"]>["http"]>[number];

const SHORT_TOKEN = { authorization: { regex: String.raw`^Bearer\s+\S{0,11}\s*$` } };
const SHORT_TOKEN_ANSWER = JSON.stringify({ error: "invalid_request", error_description: "secret too short" });

/** Shows in access logs, and tells which endpoint a live rule is for. */
export const ruleName = ({ field, path }: Endpoint): string => generatedName(field.split(".").slice(1, 3), field, path);

/** `paths` are under the EventSource's prefix. Without `ports`, every server of the Gateway serves them. */
export function rulesFor(
  eventSource: EventSource,
  endpoint: RoutedEndpoint,
  serviceHost: string,
  { paths, ports }: { paths: readonly string[]; ports?: readonly number[] },
): HttpRule[] {
  const name = ruleName(endpoint);
  const match = paths.flatMap((path) => {
    const uri = { exact: prefixOf(eventSource) + path };
    return ports?.map((port) => ({ uri, port })) ?? { uri };
  });
  return [
    {
      name,
      match: match.map((byPath) => ({ ...byPath, headers: SHORT_TOKEN })),
      directResponse: { status: 400, body: { string: SHORT_TOKEN_ANSWER } },
    },
    {
      name,
      match,
      rewrite: { uri: endpoint.path },
      route: [{ destination: { host: serviceHost, port: { number: endpoint.servicePort } } }],
    },
  ];
}

export function routeFor(
  { ingress, eventSource }: Subject,
  at: Placement,
  http: HttpRule[],
  options: Pick<Output, "exclusive" | "revokes">,
): Output {
  const { host, gateway } = at;
  return output(
    VirtualService,
    {
      metadata: { ...routeName(ingress, eventSource.metadata, at), annotations: placementRecord(at) },
      // A Gateway selects pods in every namespace, and the policy covers one. Only that one may see the route.
      spec: { hosts: [host], gateways: [nameKey(gateway)], exportTo: [at.namespace], http },
    },
    { ...options, needs: [policyRef(ingress, at), ...(gateway.isOurs ? [refTo(Gateway, gateway)] : [])] },
  );
}
