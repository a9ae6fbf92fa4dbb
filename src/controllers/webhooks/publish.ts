import { equal, nameKey, refTo, type Output, type Problem, type Reader, type Result } from "../../runtime/index.js";
import { exportWarning, serviceHost } from "../gateway/backend.js";
import { hostKey } from "../gateway/hosts.js";
import { namespaceRefusal, originOf, profileIfKnown } from "../gateway/profile.js";
import { VirtualService } from "../istio/traffic.js";
import type { WebhookIngress } from "./api.js";
import { soundEndpoints, withOwnUrls, type Endpoint } from "./endpoints.js";
import { prefixOf, toTenant, WEBHOOK_TYPES, type EventSource } from "./event-source.js";
import type { Lists } from "./lists.js";
import { examine, hold, soundRules, type LiveRoute } from "./live-routes.js";
import { policyFor, routeFor, routeName, rulesFor, type Placement, type Subject } from "./objects.js";
import { optInOf } from "./opt-in.js";
import { serviceOf, throughService } from "./service.js";

/** What a WebhookIngress tells each of its EventSources. */
export interface Offer {
  allowed: Lists["allowed"];
  /** Undefined while the WebhookIngress is refused. Routes then stay where they are. */
  front?: { placement: Placement; port: number };
  clusterDomain: string;
}

interface Work {
  ingress: WebhookIngress;
  offer: Offer;
  subject: Subject;
  live: LiveRoute[];
  read: Reader;
}

/** Argo registers `url` followed by the endpoint. */
function urlWarning({ field, url, path }: Endpoint, base: string, argoslowerPaths: boolean): Problem[] {
  if (url === "" || url === base || (argoslowerPaths && url === base + path)) return [];
  const message = `${field}.url is not this EventSource's URL, so the sender would call another address`;
  return [{ severity: "Warning", reason: "URLMismatch", message, remedy: `Set it to ${base}` }];
}

const NO_ENDPOINTS: Problem = {
  severity: "Error",
  reason: "NoEndpoints",
  message: "The EventSource has no event that listens for requests",
  remedy: `Add one under spec (${WEBHOOK_TYPES.join(", ")}), or remove the annotation.`,
};

/** Routes the endpoints that can be, or holds what is live until the Service and the gateway are there. */
function routeEndpoints({ ingress, offer, subject, live, read }: Work): Result {
  const { eventSource } = subject;
  const { argoslowerPaths } = ingress.spec;
  const sound = soundEndpoints(eventSource);
  const refusals = [...sound.refusals];
  const without = (reason: string, ...problems: Problem[]): Result => ({
    reason,
    problems: [...refusals, ...problems],
    counts: { refusedEndpoints: refusals.length },
  });
  if (sound.passed.length === 0) {
    return refusals.length > 0 ? without("every endpoint is refused") : without("no webhook endpoint", NO_ENDPOINTS);
  }
  const holding = (routes = live): Pick<Result, "objects" | "keep"> => hold(subject, routes, sound.passed, read);
  if (!offer.front) return { ...without("the WebhookIngress is refused"), ...holding() };
  const choice = serviceOf(eventSource, read);
  if (!choice.service) return { ...without("no single Service", choice.problem), ...(choice.isTransient && holding()) };

  const routed = throughService(sound.passed, choice.service);
  const { passed: endpoints, refusals: duplicates } = withOwnUrls(routed.passed, argoslowerPaths);
  refusals.push(...routed.refusals, ...duplicates);
  if (endpoints.length === 0) return without("every endpoint is refused");

  const { placement, port } = offer.front;
  const backend = serviceHost(choice.service.metadata, offer.clusterDomain);
  const rules = endpoints.flatMap((endpoint) => rulesFor(eventSource, endpoint, backend, argoslowerPaths));
  const current = live.find(({ route }) => nameKey(route.metadata) === nameKey(routeName(subject, placement)));
  const route = routeFor(subject, placement, rules, {
    // Through someone else's wildcard Gateway, it is the route that takes the host.
    exclusive: [
      {
        key: hostKey({ ...placement, port }),
        side: "routes",
        scope: placement.selector,
        toCreate: current?.placement.host === placement.host,
      },
    ],
    revokes: current && soundRules(current.route, sound.passed).revokes,
  });
  // A route in the former Gateway's namespace serves until its successor exists.
  const former = current ? {} : holding();
  // One that its Gateway has carried off to other pods goes first, and comes back behind their policy.
  const objects = [policyFor(subject, placement), ...(current?.isCovered === false ? [] : [route])];

  const base = originOf(placement.host, port) + prefixOf(eventSource);
  const isLive = current?.isCovered && equal(current.route.spec, route.object.spec);
  const urls = isLive ? endpoints.map(({ field, path }) => ({ field, url: base + path })) : [];
  const warnings = endpoints.flatMap((endpoint) => urlWarning(endpoint, base, argoslowerPaths));
  return {
    objects: [...objects, ...(former.objects ?? [])],
    keep: former.keep,
    problems: [...refusals, ...warnings, exportWarning(choice.service, placement.namespace) ?? []].flat(),
    counts: { publishedEndpoints: urls.length, refusedEndpoints: refusals.length },
    notes: urls.map(({ url }) => url),
    announcements: urls.map(({ field, url }) => ({
      object: refTo(eventSource),
      reason: "Published",
      message: `${field} is published at ${url}`,
    })),
  };
}

/** Every route that exists has its policy derived, so the list in it stays current even if the route cannot move. */
function withLivePolicies(objects: readonly Output[], { subject, live }: Work): Output[] {
  const all = [...live.map(({ placement }) => policyFor(subject, placement)), ...objects];
  return [...new Map(all.map((wanted) => [`${wanted.kind.kind} ${nameKey(wanted.object.metadata)}`, wanted])).values()];
}

function judge(ingress: WebhookIngress, eventSource: EventSource, offer: Offer, read: Reader): Result {
  if (eventSource.metadata.deletionTimestamp) return { reason: "being deleted" };
  const routes = read.outputs(VirtualService);
  const { source, reason, problem } = optInOf(eventSource, ingress, routes.length > 0, read);
  const problems = problem ? [problem] : [];
  if (source === undefined) return { reason, problems, counts: { eventSources: problems.length } };

  const counts = { eventSources: 1 };
  const profile = profileIfKnown(ingress.spec.gatewayProfile, read);
  const refusal = profile && namespaceRefusal(profile, eventSource.metadata.namespace ?? "", read);
  if (refusal) return { reason: "namespace not selected", problems: [refusal], counts };
  const cidrs = offer.allowed.get(source);
  if (!cidrs) return { keep: true, reason: "its list was lost with the saved state", problems, counts };
  if (cidrs.length === 0) {
    const message = `Nothing is published, because the source ${source} allows no address at present`;
    const remedy = `Ask the administrator of WebhookIngress ${ingress.metadata.name}: its status says why.`;
    problems.push({ severity: "Warning", reason: "SourceClosed", message, remedy });
    return { reason: "its source allows no address", problems, counts };
  }

  const subject = { ingress: ingress.metadata.name, eventSource, cidrs };
  const home = ingress.spec.gateway?.namespace ?? profile?.spec.namespace;
  const work = { ingress, offer, subject, live: examine(subject, routes, home, read), read };
  const result = routeEndpoints(work);
  return {
    ...result,
    objects: withLivePolicies(result.objects ?? [], work),
    problems: [...problems, ...(result.problems ?? [])],
    counts: { ...counts, ...result.counts },
  };
}

/** What one WebhookIngress wants for one EventSource. */
export function publish(ingress: WebhookIngress, eventSource: EventSource, offer: Offer, read: Reader): Result {
  const result = judge(ingress, eventSource, offer, read);
  return { ...result, problems: result.problems?.map((problem) => toTenant(eventSource, problem)) };
}
