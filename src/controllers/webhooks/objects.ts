import * as z from "zod";
import { generatedName, nameKey, output, refTo, type ObjectName, type Output } from "../../runtime/index.js";
import { policyOn } from "../gateway/sharing.js";
import { AuthorizationPolicy, Gateway, VirtualService } from "../istio/traffic.js";
import { publicPaths, type Endpoint } from "./endpoints.js";
import { prefixOf, type EventSource } from "./event-source.js";
import type { RoutedEndpoint } from "./service.js";

const PLACEMENT_ANNOTATION = "meshwright.dev/placement";

const placement = z.object({
  profile: z.string(),
  host: z.string(),
  /** Of the gateway pods. */
  namespace: z.string(),
  selector: z.record(z.string(), z.string()),
  clientAddress: z.enum(["Peer", "Forwarded"]),
  gateway: z.object({ namespace: z.string(), name: z.string(), isOurs: z.boolean() }),
});

/**
 * Where a route is served. Each route records its own, so that its policy can still be derived, with the latest list,
 * after the profile has changed or gone. It is stored on users' objects: fields may be added, but never change meaning.
 */
export type Placement = z.infer<typeof placement>;

export function placementOf({ metadata }: VirtualService): Placement | undefined {
  try {
    return placement.parse(JSON.parse(metadata.annotations?.[PLACEMENT_ANNOTATION] ?? ""));
  } catch {
    return undefined;
  }
}

/** One EventSource, as one WebhookIngress publishes it. */
export interface Subject {
  ingress: string;
  eventSource: EventSource;
  /** Never empty, which istiod would reject. */
  cidrs: string[];
}

const nameFor = ({ ingress, eventSource: { metadata } }: Subject, ...identity: unknown[]): string =>
  generatedName([metadata.namespace ?? "", metadata.name], ingress, ...identity);

/** The host and the pods are part of its name, so a move adds a policy and never edits the one that is in use. */
export function policyFor(subject: Subject, { host, namespace, selector, clientAddress }: Placement): Output {
  const prefix = prefixOf(subject.eventSource);
  const source = clientAddress === "Peer" ? { notIpBlocks: subject.cidrs } : { notRemoteIpBlocks: subject.cidrs };
  // Routing ignores the port in a Host header, and policies do not.
  const operation = { hosts: [host, `${host}:*`], paths: [prefix, `${prefix}/*`] };
  return output(
    AuthorizationPolicy,
    {
      metadata: { namespace, name: nameFor(subject, host, selector) },
      spec: {
        selector: { matchLabels: selector },
        action: "DENY",
        rules: [{ from: [{ source }], to: [{ operation }] }],
      },
    },
    { exclusive: [policyOn(selector)] },
  );
}

type HttpRule = NonNullable<NonNullable<VirtualService["spec"]>["http"]>[number];

const SHORT_TOKEN = { authorization: { regex: String.raw`^Bearer\s+\S{0,11}\s*$` } };
const SHORT_TOKEN_ANSWER = JSON.stringify({ error: "invalid_request", error_description: "secret too short" });

/** Shows in access logs, and tells which endpoint a live rule is for. */
export const ruleName = ({ field, path }: Endpoint): string => generatedName(field.split(".").slice(1, 3), field, path);

export function rulesFor(
  eventSource: EventSource,
  endpoint: RoutedEndpoint,
  serviceHost: string,
  argoslowerPaths: boolean,
): HttpRule[] {
  const name = ruleName(endpoint);
  const match = publicPaths(endpoint, argoslowerPaths).map((path) => ({
    uri: { exact: prefixOf(eventSource) + path },
  }));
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

export const routeName = (subject: Subject, { gateway }: Placement): ObjectName => ({
  namespace: gateway.namespace,
  name: nameFor(subject),
});

export function routeFor(
  subject: Subject,
  at: Placement,
  http: HttpRule[],
  options: Pick<Output, "exclusive" | "revokes">,
): Output {
  const { host, gateway } = at;
  // Sorted, so that the text does not depend on where the selector was read from.
  const selector = Object.fromEntries(Object.entries(at.selector).sort());
  const annotations = { [PLACEMENT_ANNOTATION]: JSON.stringify(placement.parse({ ...at, selector })) };
  return output(
    VirtualService,
    {
      metadata: { ...routeName(subject, at), annotations },
      // A Gateway selects pods in every namespace, and the policy covers one. Only that one may see the route.
      spec: { hosts: [host], gateways: [nameKey(gateway)], exportTo: [at.namespace], http },
    },
    { ...options, needs: [policyFor(subject, at), ...(gateway.isOurs ? [refTo(Gateway, gateway)] : [])] },
  );
}
