import { defineMemo, refTo, type Labels, type Output, type Reader, type Ref } from "../../runtime/index.js";
import { namespaceRefusal, profileNamed } from "../gateway/profile.js";
import { selectorOf, selectsWithin } from "../gateway/servers.js";
import { fieldsIn } from "../gateway/unchecked.js";
import { Gateway, type VirtualService } from "../istio/traffic.js";
import type { Endpoint } from "./endpoints.js";
import { placementOf, routeFor, ruleName, type Placement, type Subject } from "./objects.js";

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
    const gateway = read.attempt(() => read.get(Gateway, { namespace, name })).value;
    return gateway && selectorOf(gateway);
  },
});

/** A route that has lost its record of where it is served is left out, and so is rewritten or pruned. */
export function examine(routes: readonly VirtualService[], read: Reader): LiveRoute[] {
  return routes.flatMap((route) => {
    const placement = placementOf(route);
    if (!placement) return [];
    const pods = read.memo(podsOf, placement.gateway.namespace, placement.gateway.name);
    return [{ route, placement, isCovered: !pods || selectsWithin(pods, placement.selector) }];
  });
}

/** Leaves routes where they are, less whatever is no longer safe or permitted. */
export function hold(
  subject: Subject,
  routes: readonly LiveRoute[],
  sound: readonly Endpoint[],
  read: Reader,
): { objects: Output[]; keep: Ref[] } {
  const held = { objects: [] as Output[], keep: [] as Ref[] };
  const names = new Set<unknown>(sound.map(ruleName));
  for (const { route, placement, isCovered } of routes) {
    const profile = profileNamed(placement.profile, read).value;
    if (!isCovered || (profile && namespaceRefusal(profile, subject.eventSource.metadata.namespace ?? "", read)))
      continue;
    const rules = fieldsIn(route.spec?.http);
    const remaining = rules.filter(({ name }) => names.has(name));
    if (remaining.length === rules.length) held.keep.push(refTo(route));
    else if (remaining.length > 0) held.objects.push(routeFor(subject, placement, remaining));
  }
  return held;
}
