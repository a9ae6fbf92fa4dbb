// For passthrough, Istio reads the longest life of a connection from a rule's top level only, and that holds for every
// such route to the Service through those pods. So it is set only where all of them ask for the same.
import type { Reader } from "../../../runtime/index.js";
import { holderNamed, routes, sharesPods, shortHost, type Reach } from "../observe/index.js";
import { podsAt, type UpstreamService } from "./settings.js";

/** On a passthrough route of ours. */
export const DURATION_ANNOTATION = "meshwright.dev/max-duration";

const wishesFor = routes.index({
  name: "durations of TCP routes",
  distinct: true,
  *entries(
    { destinations, listenerGroups, owner, object },
    read,
  ): Iterable<[string, { reach: Reach; duration: string }]> {
    const hosts = new Set(
      destinations.flatMap(({ service, isTcp }) => (isTcp ? `${service.name}.${service.namespace}` : [])),
    );
    const asked = owner && object.metadata.annotations?.[DURATION_ANNOTATION];
    const duration = asked && /^\d{1,10}(\.\d{1,3})?s$/.test(asked) && parseFloat(asked) >= 1 ? asked : "";
    for (const key of hosts.size > 0 ? new Set(listenerGroups) : []) {
      const reach = read.memo(holderNamed, key)?.reach;
      if (reach) for (const host of hosts) yield [host, { reach, duration }];
    }
  },
});

/** What the live routes ask for, each value once. Empty text is no limit. */
export const durationsAt = (upstreamService: UpstreamService, read: Reader): string[] => [
  ...new Set(
    wishesFor(shortHost(upstreamService.host), read).flatMap(({ reach, duration }) =>
      sharesPods(podsAt(upstreamService), reach, read) ? duration : [],
    ),
  ),
];
