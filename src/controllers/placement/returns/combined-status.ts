// One CombinedStatus per object and policy.
import { defineKind, defineMemo, fields, generatedName, output, refTo, timestamp } from "../../../runtime/index.js";
import type { AnyObject, KubeObject, Labels, Reader, Result } from "../../../runtime/index.js";
import { PLACEMENT_CONTROLLER, type BindingPolicy } from "../api.js";
import type { Transport } from "../delivery.js";
import { originalOf } from "../originals.js";
import { demandsOn } from "../selection.js";
import { itemKey, type Subject } from "../shipments.js";
import { CombinedStatus, REPORT_NAMESPACE, ReportNamespace } from "./api.js";
import { toCel } from "./cel.js";
import { collectorNamed } from "./collectors.js";
import { copiesOf } from "./copies.js";
import { tableOf } from "./table.js";

const BATCH_MS = 1000;

/** It runs again only when the copy changes. */
const returnedAt = defineMemo({
  name: "last report of",
  compute: (read, parent: string, item: string): number =>
    read.itemProgress({ controller: PLACEMENT_CONTROLLER, parent }, item)?.object ? read.now() : 0,
});

/** Whoever may read a CombinedStatus need not be allowed to read Secrets. */
function withoutSecrets(object: AnyObject | undefined): object {
  return object?.apiVersion === "v1" && object.kind === "Secret" ? { ...object, data: undefined } : (object ?? {});
}

function labelsOf(policy: string, { type, namespace = "", name }: Subject): Labels {
  const values = { "api-group": type.group, resource: type.plural, namespace, name, "binding-policy": policy };
  const asValue = (text: string): string => (fields.labels.safeParse({ text }).success ? text : generatedName([text]));
  return Object.fromEntries(
    Object.entries(values).map(([key, text]) => [`status.kubestellar.io/${key}`, asValue(text)]),
  );
}

function ownerOf({
  apiVersion,
  kind,
  metadata: { name, uid = "" },
}: KubeObject): NonNullable<KubeObject["metadata"]["ownerReferences"]> {
  return [{ apiVersion, kind, name, uid }];
}

export function combinedStatus(
  { metadata: policy }: BindingPolicy,
  subject: Subject,
  transport: Transport,
  read: Reader,
): Result {
  const { type } = subject;
  const names = demandsOn(type, subject, read).find((demand) => demand.policy === policy.name)?.modulations
    .statusCollectors;
  const original = names && originalOf(type, subject, read);
  if (!original?.metadata.uid || !policy.uid) return {};

  const at = { namespace: subject.namespace ?? REPORT_NAMESPACE, name: `${original.metadata.uid}.${policy.uid}` };
  const { copies, isLoading, problems } = copiesOf(subject, [policy.name], transport, read);
  if (isLoading) return { keep: [refTo(CombinedStatus, at)] };
  const collectors = (names ?? []).flatMap((name) => read.memo(collectorNamed, name)?.collector ?? []);
  const isNamed = (variable: string): boolean => collectors.some(({ variables }) => variables.has(variable));
  const obj = isNamed("obj") ? toCel(withoutSecrets(read.get(defineKind({ ...type, cache: "named" }), subject))) : null;
  const rows = [...copies].map(([cluster, copy]) => {
    const time = isNamed("propagation") ? read.memo(returnedAt, policy.name, itemKey(cluster, subject)) : 0;
    const propagation = toCel({ lastReturnedUpdateTimestamp: timestamp(time) });
    const returned = toCel({ status: copy?.object.status ?? {} });
    return { cluster, variables: { obj, returned, propagation, inventory: toCel({ name: cluster }) } };
  });
  const results = collectors.map((collector) => tableOf(collector, rows));

  const home = subject.namespace
    ? []
    : [
        output(
          ReportNamespace,
          { metadata: { name: REPORT_NAMESPACE } },
          { shared: true, retain: true, acceptForeign: true },
        ),
      ];
  const metadata = { ...at, labels: labelsOf(policy.name, subject), ownerReferences: ownerOf(original) };
  // KubeStellar's has the same name, and is taken over.
  const options = { adopt: true, after: home, minIntervalMs: BATCH_MS };
  return {
    problems,
    objects: [
      ...home,
      output(CombinedStatus, { metadata, results: results.length > 0 ? results : undefined }, options),
    ],
  };
}
