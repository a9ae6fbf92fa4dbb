import { defineKind, isRecord, MARK, Namespace, nameKey, output, parseJson, refTo } from "../../runtime/index.js";
import type { AnyObject, ApiResource, Kind, Output } from "../../runtime/index.js";
import { ADOPT, DELIVERED_TO, PLACEMENT_CONTROLLER } from "./api.js";
import { scalingOf } from "./autoscalers.js";
import type { Transport } from "./delivery.js";
import { judgeOfCopy } from "./health/index.js";
import { clustersWithKubeconfig, kubeconfigSecretOf } from "./inventory.js";
import { namespaceOptions } from "./namespaces.js";
import { replicasIn, wouldScaleDown } from "./replicas.js";
import { holdsOtherObjects } from "./subjects.js";
import { asWritten, unwrittenSharedWith } from "./unwritten.js";

const kindOn = (cluster: string, type: ApiResource): Kind<AnyObject> => defineKind({ ...type, cluster });

/**
 * Whether this instance delivered the object to the same cluster under another name. A cluster is reached under one
 * name at a time, so that name has gone. The mark's item says what was delivered, and to which name.
 */
const takesOverFor =
  (instance: string) =>
  ({ metadata }: AnyObject): boolean => {
    const mark = parseJson(metadata.annotations?.[MARK] ?? "");
    if (!isRecord(mark) || mark.instance !== instance || mark.controller !== PLACEMENT_CONTROLLER) return false;
    return typeof mark.item === "string" && mark.item.endsWith(`/${nameKey(metadata)}`);
  };

/** What is to stand in place of a `copy`. `desired` is the written part of `body`, with our marks. */
function updateOf(body: AnyObject, keepsCount: boolean, desired: AnyObject, copy: AnyObject): AnyObject {
  const manifest = asWritten(body, unwrittenSharedWith(body, copy));
  const labels = { ...manifest.metadata.labels, ...desired.metadata.labels };
  const annotations = { ...manifest.metadata.annotations, ...desired.metadata.annotations };
  const update: AnyObject = { ...desired, ...manifest, metadata: { ...desired.metadata, labels, annotations } };
  if (keepsCount && wouldScaleDown(copy)) update.spec = { ...(update.spec as object), replicas: replicasIn(copy) };
  return update;
}

/** Applies each object to its cluster. */
export const direct = (instance: string): Transport => {
  const isFromFormerName = takesOverFor(instance);
  return {
    connect: kubeconfigSecretOf,
    clusters: clustersWithKubeconfig,
    canRecreate: true,

    copyIn: ({ object, isInStep }) => object && { object, isCurrent: isInStep },

    placesOf: (clusterItem) => [refTo(kindOn(clusterItem.cluster, clusterItem.type), clusterItem)],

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

    send(delivery, read) {
      const { mayAdopt, clusterItem, createOnly, isKept, onImmutable } = delivery;
      const { body, keepsCount, problems } = scalingOf(delivery, read);
      const manifest = asWritten(body);
      const written = { ...delivery, manifest };
      const { cluster, type, prerequisites } = clusterItem;
      const annotations = { ...manifest.metadata.annotations, [DELIVERED_TO]: cluster };
      const after = prerequisites.map(({ type, name }): Output =>
        output(kindOn(cluster, type), { metadata: { name } }),
      );
      const isNamespace = type.group === Namespace.group && type.kind === Namespace.kind;
      const copy = output(
        kindOn(cluster, type),
        { ...manifest, metadata: { ...manifest.metadata, annotations } },
        {
          shared: true,
          createOnly,
          onImmutable,
          health: judgeOfCopy(written, read),
          retain: isKept || holdsOtherObjects(type),
          after,
          adopt: {
            when: mayAdopt || isFromFormerName,
            howTo: `annotate the policy with ${ADOPT}=true`,
            elseAccept: holdsOtherObjects(type),
          },
          adapt: (desired, copy) => updateOf(body, keepsCount, desired, copy),
          ...(isNamespace && namespaceOptions(written, isFromFormerName)),
        },
      );
      return { objects: [copy], problems };
    },
  };
};
