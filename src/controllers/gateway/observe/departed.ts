// The hosts and pods of parents that have just been deleted. They stay theirs for --orphan-grace.
import { defineMemo, type OwnerName, type Reader } from "../../../runtime/index.js";
import { AuthorizationPolicy } from "../../istio/traffic.js";
import { defineReservations } from "../../reservations.js";
import { listenerGroups } from "./live.js";
import { WEBHOOKS, type Pods, type Reach } from "./model.js";
import { sharesPods } from "./pods.js";
import { reachOfPolicy } from "./policies.js";
import { asFields, recordsIn, textsIn } from "../../unchecked.js";

export interface Departed {
  owner: OwnerName;
  until: number;
  reach: Reach;
  /** Undefined for a webhook policy, which guards its host on every port. */
  port?: number;
  passesThrough?: boolean;
}

export const departed = defineReservations("host", function* (read): Iterable<[string, Departed]> {
  for (const { object, ...whose } of listenerGroups.reserved(read)) {
    for (const { hosts, port, traffic } of object.reserves ? [] : object.servers) {
      for (const { host } of hosts)
        yield [host, { ...whose, reach: object.reach, port, passesThrough: traffic === "tcp" }];
    }
  }
  for (const { object, ...whose } of read.reserved(AuthorizationPolicy)) {
    const [host] = textsIn(asFields(recordsIn(recordsIn(object.spec?.rules)[0]?.to)[0]?.operation).hosts);
    if (host && whose.owner.controller === WEBHOOKS) yield [host, { ...whose, reach: reachOfPolicy(object) }];
  }
});

const firstOnPods = defineMemo({
  name: "deleted resource that had pods",
  compute(read, pods: Pods, use: "policies" | "passthrough"): Departed | undefined {
    const hadUse = ({ port, passesThrough }: Departed): boolean =>
      use === "policies" ? port === undefined : !!passesThrough;
    return departed.all(read).find((one) => hadUse(one) && sharesPods(pods, one.reach, read));
  },
});

export const departedOn = (
  { namespace, selector, parent }: Pods,
  use: "policies" | "passthrough",
  read: Reader,
): Departed | undefined => read.memo(firstOnPods, { namespace, selector, parent }, use);
