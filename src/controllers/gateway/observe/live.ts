// The listener groups and routes that exist, of both APIs and of Ingresses. A cluster need have only one of the two APIs.
import { defineIndex, defineMemo, describeRef, nameKey, parseNameKey, refTo } from "../../../runtime/index.js";
import type { Kind, KubeObject, ObjectName, Output, Reader, Ref, Reserved } from "../../../runtime/index.js";
import type { VirtualService } from "../../istio/traffic.js";
import { apiRoutes, listenerSets, parentGateways } from "./gateway-api.js";
import { ingressListenerGroups, ingressRoutes } from "./ingress.js";
import { routesBoundToReservation, istioGateways, virtualServices } from "./istio.js";
import type { ListenerGroup, Pods, Reading, Route } from "./model.js";
import { textsIn } from "../../unchecked.js";

type Modelled = ListenerGroup | Route;

export const lacksCrd = (kind: Kind, read: Reader): boolean =>
  read.attempt(() => read.require(kind)).problem?.reason === "CRDMissing";

/** The objects of several kinds, read as one. */
class Collection<T extends Modelled> {
  /** A kind without a CRD has no objects. One that cannot be read for another reason stops whoever asks. */
  private readonly served;

  constructor(
    name: string,
    private readonly readings: readonly Reading<T>[],
  ) {
    this.served = defineMemo({
      name: `kinds of ${name}`,
      compute: (read): boolean[] => readings.map(({ kind }) => !lacksCrd(kind, read)),
    });
  }

  get kinds(): Reading<T>["kind"][] {
    return this.readings.flatMap(({ kind, alsoReads = [] }) => [kind, ...alsoReads]);
  }

  get(key: string, read: Reader): T | undefined {
    const prefix = key.slice(0, key.indexOf(" ") + 1);
    const reading = this.servedIn(read).find((one) => one.prefix === prefix);
    const object = reading && read.get(reading.kind, parseNameKey(key.slice(prefix.length)));
    return object && modelled(reading, object, read);
  }

  /** Those that were written for this parent and item. */
  own(read: Reader): T[] {
    return this.readings.flatMap((reading) =>
      read.outputs(reading.kind).map((object) => modelled(reading, object, read)),
    );
  }

  /** Those of parents that have just been deleted. */
  reserved(read: Reader): Reserved<T>[] {
    return this.readings.flatMap((reading) =>
      read.reserved(reading.kind).map((entry) => ({ ...entry, object: modelled(reading, entry.object, read) })),
    );
  }

  /** Like `defineIndex`, and gives the lookup. With `distinct`, a value counts once per kind. */
  index<V>(index: {
    name: string;
    distinct?: boolean;
    entries(object: T, read: Reader): Iterable<readonly [string, V]>;
  }): (key: string, read: Reader) => V[] {
    const byReading = new Map(
      this.readings.map((reading) => [
        reading,
        defineIndex({
          ...index,
          over: reading.kind,
          entries: (object, read) => index.entries(modelled(reading, object, read), read),
        }),
      ]),
    );
    return (key, read) =>
      this.servedIn(read).flatMap((reading) => {
        const one = byReading.get(reading);
        return one ? read.lookup(one, key) : [];
      });
  }

  private servedIn(read: Reader): Reading<T>[] {
    const served = read.memo(this.served);
    return this.readings.filter((_, position) => served[position]);
  }
}

const modelled = <T extends Modelled>(reading: Reading<T>, object: KubeObject, read: Reader): T =>
  ({
    ...reading.of(object, read),
    key: reading.prefix + nameKey(object.metadata),
    object,
    owner: read.ownerOf(reading.kind, object),
  }) as T;

export const listenerGroups = new Collection("gateway", [
  istioGateways,
  parentGateways,
  listenerSets,
  ingressListenerGroups,
]);
export const routes = new Collection("route", [virtualServices, ...apiRoutes, ingressRoutes]);

export const titleOf = ({ object }: Modelled): string => describeRef(refTo(object));

export const refsTo = (some: readonly Modelled[]): Ref[] => some.map(({ object }) => refTo(object));

/** A reservation to which someone has bound a route is left out, so that it is never kept. */
export const ownListenerGroups = (read: Reader): ListenerGroup[] =>
  listenerGroups
    .own(read)
    .filter(({ key, reserves }) => !reserves || read.lookup(routesBoundToReservation, key).length === 0);

/** The object of ours that stands where an output goes. */
export function written({ kind, object }: Output, read: Reader): KubeObject | undefined {
  const live = read.output(kind, object.metadata);
  return live && read.ownerOf(kind, live) ? live : undefined;
}

/** For a pair of Istio's kinds with one name. A Gateway does not say where its pods are, but our route is exported there. */
export function podsServing(name: ObjectName, read: Reader): Pods[] {
  const route: VirtualService | undefined = routes.get(nameKey(name), read)?.object;
  const listenerGroup = route && listenerGroups.get(nameKey(name), read);
  return listenerGroup?.owner
    ? textsIn(route?.spec?.exportTo).map((namespace) => ({ namespace, selector: listenerGroup.reach.selector }))
    : [];
}
