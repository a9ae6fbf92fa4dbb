// The policy for each host and set of pods on which a WebhookIngress has, or is to have, routes.
import { compareText, ensure, nameKey, type Output, type Problem, type Reader } from "../../runtime/index.js";
import {
  byPrefix,
  collisionsOn,
  listenerGroupKey,
  listenerGroups,
  EVERY_PATH,
  guardsIn,
  livePoliciesAt,
  tcpServerConflict,
  losesRange,
  mayBeRefused,
  ownPolicies,
  policiesOf,
  refusalBy,
} from "../gateway/index.js";
import type { Collision, Context, GatewayProfile, Guard, Lists, Placement } from "../gateway/index.js";
import { PUSH_DELAY_MS } from "../istio/flags.js";
import type { WebhookIngress } from "./api.js";
import { applicantsTo, kindEntitled, pastNamespaceLimit, type Applicant } from "./applicants.js";
import { neighbourhoodOf, pathConflict, reachesInto } from "./neighbours.js";
import { refusalOfSource } from "./opt-in.js";
import { isSameHostAndPods, kindsRouted, livePlacements } from "./placement.js";
import { prefixOf } from "./receiver.js";

export interface GuardedHost {
  at: Placement;
  /** Envoy takes no new policy. */
  isFrozen: boolean;
  /** Envoy takes no new policy, and the one that it has may admit more than the lists do now. */
  isUnsafe: boolean;
  /** When the last connection that is older than the standing rule has gone. Infinity while that is not written. */
  drainedAt: number;
}

export interface GuardedHosts {
  guardedHosts: GuardedHost[];
  /** The sources that admit at least one address. */
  nonEmptySources: string[];
  objects: Output[];
  problems: Problem[];
}

interface Situation {
  ingress: string;
  sources: WebhookIngress["spec"]["sources"];
  profile?: GatewayProfile;
  /** The namespace in which routes go now. */
  home?: string;
  /** Where new routes go, unless the WebhookIngress is refused. */
  front?: Placement;
  allowed: Lists["allowed"];
  isSuspended: boolean;
}

function guardsAt(
  at: Placement,
  situation: Situation,
  live: readonly Guard[],
  read: Reader,
): { guards: Guard[]; spared: string[] } {
  const { ingress, sources, profile, home, front, allowed } = situation;
  const around = neighbourhoodOf(ingress, at, read);
  const routesOf = (item: string): Placement[] => livePlacements(ingress, home, read, item);
  const applicants = applicantsTo(ingress, read);
  const kinds = new Set([...applicants.map(({ kind }) => kind), ...kindsRouted(ingress, home, read)]);
  const guardedBefore = byPrefix(live);
  const pastLimit = new Map<string, ReadonlySet<string>>();
  const isGuarded = (applicant: Applicant): boolean => {
    const { kind, metadata, source, isAmbiguous } = applicant;
    const { namespace = "", name } = metadata;
    const item = nameKey(metadata);
    if (!allowed.get(source)?.length || (kinds.size > 1 && read.memo(kindEntitled, item, { ingress, home }) !== kind))
      return false;
    const forbidden = refusalOfSource(sources, source, applicant, read);
    // Its route may still be there from another source, and must not come under this list.
    if (forbidden && guardedBefore.get(prefixOf(metadata))?.source !== source) return false;
    // The brake may hold a route that has lost its permission, and that would be no use if its path were closed.
    const refusal = forbidden ?? (profile && refusalBy(profile, namespace, "Webhooks", read));
    if (refusal && routesOf(item).length === 0) return false;
    const isPastLimit = ensure(pastLimit, namespace, () => read.memo(pastNamespaceLimit, namespace)).has(name);
    if ((isAmbiguous || isPastLimit || at !== front) && routesOf(item).length === 0) return false;
    return (
      !pathConflict(around, prefixOf(metadata)) || routesOf(item).some((placement) => isSameHostAndPods(placement, at))
    );
  };
  const bySource = new Map<string, string[]>();
  for (const applicant of applicants.filter(isGuarded)) {
    ensure(bySource, applicant.source, () => []).push(prefixOf(applicant.metadata));
  }
  const guards = [...bySource].map(([source, prefixes]): Guard => ({
    source,
    prefixes,
    cidrs: allowed.get(source) ?? [],
  }));

  // On TCP the standing rule would lose its host and paths, and deny everyone.
  const theirs = tcpServerConflict(at, read) ? [EVERY_PATH] : around.neighbours.flatMap(({ paths }) => paths);
  const guarded = new Set(guards.flatMap(({ prefixes }) => prefixes));
  // Where the standing rule does not close a path, a rule of its own does, until the route has gone.
  const closing = live
    .flatMap(({ prefixes }) => prefixes)
    .filter((prefix) => !guarded.has(prefix) && theirs.some((path) => reachesInto(path, prefix)))
    .filter((prefix) => routesOf(prefix.slice(1)).length > 0);
  if (closing.length > 0) guards.push({ source: "(closing)", cidrs: [], prefixes: closing });
  return {
    guards: guards.sort((a, b) => compareText(a.source, b.source)),
    spared: theirs.filter((path) => !guarded.has(/^(\/[^/]+\/[^/]+)\//.exec(path)?.[1] ?? "")),
  };
}

function collisionsAt(at: Placement, read: Reader): Collision[] {
  const ports = new Set(
    listenerGroups
      .get(listenerGroupKey(at, at.gateway), read)
      ?.servers.flatMap(({ port, tls }) => (tls === "ends" ? port : [])),
  );
  return [...ports].flatMap((port) => collisionsOn({ ...at, port }, read));
}

export function guardedHostsOf(given: Situation, { read, mesh: { drainMs } }: Context): GuardedHosts {
  const { ingress, home, front } = given;
  const policies = ownPolicies(read);
  const places = [...(front ? [front] : []), ...livePlacements(ingress, home, read)].filter(
    (at, index, all) => all.findIndex((other) => isSameHostAndPods(other, at)) === index,
  );
  // A list that was lost with the saved state is still in the policy.
  const inForce = new Map(policies.flatMap(guardsIn).map(({ source, cidrs }) => [source, cidrs]));
  const listOf = (source: string, cidrs: readonly string[] | undefined): readonly string[] => {
    const former = inForce.get(source);
    if (!cidrs || !former) return cidrs ?? former ?? [];
    // While it is suspended, a list changes only if it loses a range.
    return given.isSuspended && !losesRange(former, cidrs) ? former : cidrs;
  };
  const allowed = new Map([...given.allowed].map(([source, cidrs]) => [source, listOf(source, cidrs)]));

  const result: GuardedHosts = { guardedHosts: [], objects: [], problems: [], nonEmptySources: [] };
  for (const [source, cidrs] of allowed) if (cidrs.length > 0) result.nonEmptySources.push(source);
  for (const at of places) {
    const live = livePoliciesAt(ingress, at, policies);
    const plan = { ingress, at, drainMs, ...guardsAt(at, { ...given, allowed }, live.guards, read) };
    const { objects, closedSince = Infinity, narrowedAt } = policiesOf(plan, live, read.now());
    const collisions = collisionsAt(at, read);
    const isUnsafe = mayBeRefused(narrowedAt, collisions);
    result.guardedHosts.push({
      at,
      isFrozen: collisions.length > 0,
      isUnsafe,
      drainedAt: drainMs > 0 ? closedSince + drainMs + PUSH_DELAY_MS : 0,
    });
    result.objects.push(...objects);
    result.problems.push(...collisions.map(({ problem }) => problem));
  }
  return result;
}
