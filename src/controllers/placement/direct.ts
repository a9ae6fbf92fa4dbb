import { defineKind, healthOf, output, refTo } from "../../runtime/index.js";
import type { AnyObject, ApiResource, Kind, Output } from "../../runtime/index.js";
import { ADOPT, DELIVERED_TO } from "./api.js";
import type { Transport } from "./delivery.js";
import { kubeconfigSecretOf } from "./inventory.js";
import { holdsOtherObjects } from "./shipments.js";

const kindOn = (cluster: string, type: ApiResource): Kind<AnyObject> => defineKind({ ...type, cluster });

/** Applies each object to its cluster. */
export const direct: Transport = {
  connect: kubeconfigSecretOf,
  canRecreate: true,

  copyIn: ({ object, isInStep }) => object && { object, isCurrent: isInStep },

  placesOf: (shipment) => [refTo(kindOn(shipment.cluster, shipment.type), shipment)],

  writtenFor: ({ cluster, type }, read) => read.outputs(kindOn(cluster, type)),

  release({ cluster, type }, read) {
    const kind = kindOn(cluster, type);
    // A create-only output changes only the mark, which then says that the object is never deleted.
    const options = { shared: true, urgent: true, createOnly: true, retain: true };
    const copies = read.outputs(kind);
    return {
      objects: copies.map(({ metadata: { namespace, name } }) =>
        output(kind, { metadata: { namespace, name } }, options),
      ),
    };
  },

  send({
    mayAdopt,
    shipment: { cluster, type, prerequisites },
    manifest,
    uid,
    createOnly,
    isKept,
    follows,
    onImmutable,
  }) {
    const annotations = { ...manifest.metadata.annotations, [DELIVERED_TO]: cluster };
    const after = prerequisites.map(({ type, name }): Output => output(kindOn(cluster, type), { metadata: { name } }));
    const copy = output(
      kindOn(cluster, type),
      { ...manifest, metadata: { ...manifest.metadata, annotations } },
      {
        shared: true,
        howToAdopt: mayAdopt ? "deselect the cluster, which is the hub" : `annotate the policy with ${ADOPT}=true`,
        createOnly,
        follows,
        onImmutable,
        health: healthOf,
        retain: isKept || holdsOtherObjects(type),
        after,
        acceptForeign: holdsOtherObjects(type),
        // If the hub is among its own clusters, adopting the original would end in deleting it.
        adopt: mayAdopt && ((existing) => existing.metadata.uid !== uid),
      },
    );
    return { objects: [copy] };
  },
};
