import { defineMemo, nameKey, refTo, type Labels, type Output, type Reader, type Ref } from "../../runtime/index.js";
import { Backend, backendsOf, isAlias } from "../gateway/backend.js";
import { namespaceRefusal, profileIfKnown } from "../gateway/profile.js";
import { selectorOf, selectsWithin } from "../gateway/servers.js";
import { fieldsIn, type Fields } from "../gateway/unchecked.js";
import { AuthorizationPolicy, Gateway, type VirtualService } from "../istio/traffic.js";
import type { Endpoint } from "./endpoints.js";
import { placementOf, policyFor, routeFor, routeName, ruleName, type Placement, type Subject } from "./objects.js";

export interface LiveRoute {
  route: VirtualService;
  placement: Placement;
  /** False once its Gateway has been edited to select pods that its policy does not. */
  isCovered: boolean;
}

/** A memo, so that other edits of a Gateway do not concern its routes. */
const podsOf = defineMemo({
  name: "pods of Gateway",
  compute(read, namespace: string, name: string): Labels | undefined {
    const gateway = read.get(Gateway, { namespace, name });
    return gateway && selectorOf(gateway);
  },
});

/**
 * Anyone can put a mark and a record on a route in their own namespace, and the record says where we write. So outside
 * `home`, where the administrator has the routes go now, it counts only beside the policy that it describes.
 */
function isBelievable(
  subject: Subject,
  { metadata }: VirtualService,
  at: Placement,
  home: string | undefined,
  read: Reader,
): boolean {
  if (nameKey(metadata) !== nameKey(routeName(subject, at))) return false;
  if (metadata.namespace === home) return true;
  const policy = nameKey(policyFor(subject, at).object.metadata);
  return read.outputs(AuthorizationPolicy).some((live) => nameKey(live.metadata) === policy);
}

/** A route without a good record of where it is served is left out, and so is rewritten or pruned. */
export function examine(
  subject: Subject,
  routes: readonly VirtualService[],
  home: string | undefined,
  read: Reader,
): LiveRoute[] {
  return routes.flatMap((route) => {
    const placement = placementOf(route);
    if (!placement || !isBelievable(subject, route, placement, home, read)) return [];
    const pods = read.memo(podsOf, placement.gateway.namespace, placement.gateway.name);
    return [{ route, placement, isCovered: !pods || selectsWithin(pods, placement.selector) }];
  });
}

/** The rules that lead to one of these endpoints, and whether the route has others. */
export function soundRules(
  route: VirtualService,
  sound: readonly Endpoint[],
): { remaining: Fields[]; revokes: boolean } {
  const names = new Set<unknown>(sound.map(ruleName));
  const rules = fieldsIn(route.spec?.http);
  const remaining = rules.filter(({ name }) => names.has(name));
  return { remaining, revokes: remaining.length < rules.length };
}

/** A Service that cannot be read is given the benefit of the doubt, as nothing new rests on it. */
function leadsToAlias(route: VirtualService, read: Reader): boolean {
  const { value, problem } = read.attempt(() => backendsOf(route).some((name) => isAlias(read.get(Backend, name))));
  return !problem && value;
}

/** Leaves routes where they are, less whatever is no longer safe or permitted. */
export function hold(
  subject: Subject,
  routes: readonly LiveRoute[],
  sound: readonly Endpoint[],
  read: Reader,
): { objects: Output[]; keep: Ref[] } {
  const held = { objects: [] as Output[], keep: [] as Ref[] };
  for (const { route, placement, isCovered } of routes) {
    const profile = profileIfKnown(placement.profile, read);
    if (
      !isCovered ||
      leadsToAlias(route, read) ||
      (profile && namespaceRefusal(profile, subject.eventSource.metadata.namespace ?? "", read))
    )
      continue;
    const { remaining, revokes } = soundRules(route, sound);
    if (!revokes) held.keep.push(refTo(route));
    else if (remaining.length > 0) held.objects.push(routeFor(subject, placement, remaining, { revokes }));
  }
  return held;
}
