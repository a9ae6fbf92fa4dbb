// A receiver's routes: written for a place, read back, and written again while no new ones can be.
import { digest, ensure, generatedName, refTo } from "../../runtime/index.js";
import type { Output, OutputOptions, Reader } from "../../runtime/index.js";
import {
  backendFor,
  BackendService,
  listenerGroupKey,
  holderNamed,
  isAlias,
  parentOf,
  policyRef,
  profileIfKnown,
  refusalBy,
  routes,
  selectsWithin,
} from "../gateway/index.js";
import type { Context, PathRule, Placement } from "../gateway/index.js";
import { isBelievable, isSameHostAndPods, placementRecord, recordOf, routeName, type Subject } from "./placement.js";
import type { GuardedHost } from "./policies.js";
import { prefixOf, type Routes } from "./receiver.js";
import { Webhook } from "./webhook/api.js";

/** What a receiver has live in one place. */
export interface LiveRoute {
  placement: Placement;
  rules: PathRule[];
  /** False once its listener group serves pods that its policy does not bind, or Envoy has a stale policy. */
  isCovered: boolean;
}

/** In either API, a route never exists without its policy. */
export function routesFor(
  subject: Subject,
  at: Placement,
  rules: readonly PathRule[],
  options: OutputOptions,
  { mesh }: Context,
): Output[] {
  const { ingress, kind, metadata } = subject;
  const identity = [ingress, metadata.name, at.gateway.namespace, ...(kind === Webhook.kind ? [kind] : [])];
  const backend = backendFor(at);
  const needs = [policyRef(ingress, at), ...(at.gateway.isOurs ? [refTo(backend.gatewayKind, at.gateway)] : [])];
  return backend.pathRoutes({
    metadata: { ...routeName(subject, at), annotations: placementRecord(subject, at) },
    grantName: (service) => generatedName([service], ...identity),
    at,
    rules,
    clusterDomain: mesh.clusterDomain,
    options: { ...options, needs },
  });
}

function isCovered(placement: Placement, guardedHosts: readonly GuardedHost[], read: Reader): boolean {
  const reach = read.memo(holderNamed, listenerGroupKey(placement, placement.gateway))?.reach;
  const isGuarded = guardedHosts.some(({ at, isUnsafe }) => isSameHostAndPods(at, placement) && !isUnsafe);
  return (
    isGuarded && (!reach || selectsWithin(reach.selector, placement.selector)) && !parentOf(placement, read).unbound
  );
}

/** A route without a good record of where it is served is left out, and so is rewritten or pruned. */
export function liveRoutesOf(
  subject: Subject,
  { guardedHosts, home }: { guardedHosts: readonly GuardedHost[]; home?: string },
  read: Reader,
): LiveRoute[] {
  const byPlace = new Map<string, LiveRoute>();
  for (const route of routes.own(read)) {
    const record = recordOf(route, subject, read);
    if (!record || !isBelievable(record, home)) continue;
    const { placement } = record;
    const create = (): LiveRoute => ({ placement, rules: [], isCovered: isCovered(placement, guardedHosts, read) });
    ensure(byPlace, digest(placement), create).rules.push(...record.rules);
  }
  return [...byPlace.values()];
}

/** A Service that cannot be read is given the benefit of the doubt, as nothing new rests on it. */
function leadsToAlias({ rules }: LiveRoute, read: Reader): boolean {
  const { value, problem } = read.attempt(() =>
    rules.some(({ service }) => isAlias(read.get(BackendService, service))),
  );
  return !problem && value;
}

/** The rules of a route that are still safe, its permission aside. What was read back may have been edited. */
export function safeRules({ metadata }: Subject, route: LiveRoute, { mayStay }: Routes, read: Reader): PathRule[] {
  const isItsOwn = ({ service, paths }: PathRule): boolean =>
    service.namespace === metadata.namespace && paths.every((path) => path.startsWith(`${prefixOf(metadata)}/`));
  return route.isCovered && !leadsToAlias(route, read)
    ? route.rules.filter((rule) => mayStay(rule) && isItsOwn(rule))
    : [];
}

/** Leaves routes where they are, less whatever is no longer safe or permitted. */
export function stillAllowed(
  subject: Subject,
  live: readonly LiveRoute[],
  wanted: Routes,
  context: Context,
): { objects: Output[]; endpoints: number } {
  const { read } = context;
  const names = new Set<string>();
  const objects = live.flatMap((route) => {
    const profile = profileIfKnown(route.placement.profile, read);
    const isRefused = profile && refusalBy(profile, subject.metadata.namespace, "Webhooks", read);
    const rules = isRefused ? [] : safeRules(subject, route, wanted, read);
    for (const { name } of rules) names.add(name);
    const revokes = rules.length < route.rules.length;
    return rules.length > 0 ? routesFor(subject, route.placement, rules, { revokes }, context) : [];
  });
  return { objects, endpoints: names.size };
}
