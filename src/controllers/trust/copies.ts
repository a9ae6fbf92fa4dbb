// What one namespace gets.
import {
  ConfigMap,
  defineMemo,
  describeRef,
  failing,
  isPlaceholder,
  isSuspended,
  output,
  refTo,
} from "../../runtime/index.js";
import { Secret, secretValue, textAt, WORKING } from "../../runtime/index.js";
import type {
  Kind,
  Namespace,
  ObjectName,
  Output,
  OutputOptions,
  Problem,
  Reader,
  Result,
} from "../../runtime/index.js";
import { certificatesIn, describeRoot, fingerprintsOf } from "../certificates/pem.js";
import { pkcs12Of } from "../certificates/pkcs12.js";
import type { TrustBundle } from "./api.js";
import { distinct, withoutDistrusted, withOwnRoots, type Root } from "./bundle.js";
import type { Distribution } from "./distribution.js";
import { whyLeftToIstiod } from "./mesh-root.js";
import { adoptionFor, judgeTakeover, rootsInCopy } from "./takeover.js";
import { CRL_KEY, CRL_NAME, revocationCopy } from "./revocation.js";

/** Where a bundle stands, or is to. */
interface Slot {
  kind: Kind<ConfigMap | Secret>;
  at: ObjectName;
  key: string;
  pkcs12Key?: string;
  /** What is there now, if that is ours. */
  ownText?: string;
}

export const trustStoreOf = defineMemo({
  name: "trust store",
  confidential: true,
  compute: (_, text: string): string =>
    text.split("\n").find(isPlaceholder) ?? pkcs12Of(distinct(certificatesIn(text))),
});

export const lacking = (fingerprint: string): string => `lacking ${fingerprint}`;

export const kindOf = ({ target }: TrustBundle["spec"]): Slot["kind"] =>
  target.kind === "Secret" ? Secret : ConfigMap;

export const asStored = (kind: Slot["kind"], text: string): string => (kind === Secret ? secretValue(text) : text);

const textFor = ({ spec }: TrustBundle, { ownText }: Slot, bundle: Distribution): string | undefined =>
  (bundle.copiesRemember && ownText && withOwnRoots(spec, bundle.roots, ownText)) || bundle.text;

interface Work {
  parent: TrustBundle;
  bundle: Distribution;
  read: Reader;
}

function contentFor(
  { parent, bundle, read }: Work,
  { kind, key, pkcs12Key }: Slot,
  text: string,
): Pick<ConfigMap, "data" | "binaryData"> {
  const isCommon = text === bundle.text;
  const data = { [key]: (isCommon && kind === kindOf(parent.spec) && bundle.value) || asStored(kind, text) };
  if (!pkcs12Key) return { data };
  const store = { [pkcs12Key]: (isCommon && bundle.store) || read.memo(trustStoreOf, text) };
  return kind === Secret ? { data: { ...data, ...store } } : { data, binaryData: store };
}

const copyAt = (work: Work, slot: Slot, text: string, options?: OutputOptions): Output =>
  output(
    slot.kind,
    { metadata: { ...slot.at, labels: work.parent.spec.target.labels }, ...contentFor(work, slot, text) },
    options,
  );

/** istiod goes on writing the roots that it started with. Those harm nobody, unlike a distrusted or an unknown one. */
function istiodBehind(
  { parent, bundle }: Work,
  held: readonly string[],
  missing: readonly Root[],
): Problem | undefined {
  const isKnown = (fingerprint: string): boolean =>
    bundle.formerRoots.includes(fingerprint) || bundle.roots.some((root) => root.fingerprint === fingerprint);
  if (parent.spec.target.kind !== "ConfigMap" || held.length === 0 || !held.every(isKnown)) return undefined;
  const [root] = missing;
  if (!root && held.length === bundle.roots.length) return undefined;
  const message = `istiod, or another writer, keeps putting back copies ${root ? `without the root ${describeRoot(root)}` : "with a former root"}, so those are left as they are`;
  // Between a right change of the CA's Secret and istiod's restart, this is how it must be.
  if (bundle.mirrorsCA && !bundle.splitsMesh) {
    const remedy = "Restart istiod, which is the next step of the rotation.";
    return { severity: "Warning", reason: "IstiodBehind", message, remedy };
  }
  const remedy = bundle.splitsMesh
    ? "Do not restart istiod before the problem with the rotation is solved."
    : "Restart istiod, which has not taken the change. It writes only the roots in cacerts, so give a bundle with others another target.name.";
  return { severity: "Error", reason: "IstiodBehind", message, remedy };
}

function wantedCopy(work: Work, namespace: Namespace): Result {
  const { parent, bundle, read } = work;
  const { spec } = parent;
  const { name } = namespace.metadata;
  if (spec.target.kind === "ClusterTrustBundle" && !spec.revocationList)
    return { reason: "the target is in no namespace" };
  if (spec.excludeNamespaces.includes(name)) return { reason: "namespace excluded" };
  if (!read.selectsNamespace(spec.namespaceSelectors, name)) return { reason: "namespace not selected" };
  if (namespace.metadata.deletionTimestamp) return { keep: true, reason: "namespace terminating" };
  const result = spec.target.kind === "ClusterTrustBundle" ? { counts: { selected: 1 } } : rootsIn(work, name);
  if (!spec.revocationList) return result;
  const { revocationList: text } = bundle;
  const liveList = read.output(ConfigMap, { namespace: name, name: CRL_NAME })?.data?.[CRL_KEY];
  const isOutOfStep = text === undefined || result.keep || result.counts?.outOfStep || liveList !== text;
  const counts = { ...result.counts, outOfStep: isOutOfStep ? (result.counts?.selected ?? 0) : 0 };
  if (text === undefined) return { ...result, counts, keep: true };
  const objects = [...(result.objects ?? []), revocationCopy(parent, name, text, liveList)];
  return { ...result, counts, objects };
}

function rootsIn(work: Work, namespace: string): Result {
  const { parent, bundle, read } = work;
  const { spec } = parent;
  const kind = kindOf(spec);
  const { key, pkcs12Key } = spec.target;
  const at = { namespace, name: spec.target.name };
  if (bundle.sourceNamespaces.includes(namespace)) {
    const object = refTo(kind, at);
    const message = `${describeRef(object)} is a source, so it is not overwritten with the bundle`;
    const remedy = "Exclude its namespace, or give the target another name.";
    return {
      keep: true,
      reason: "it holds a source",
      problems: [{ severity: "Warning", reason: "TargetIsSource", object, message, remedy }],
    };
  }
  const { problem: mayNotCreate } = bundle.meshRoot;
  // The engine finds someone else's copy only by trying to write there.
  const live: ConfigMap | undefined = read.output(kind, at) ?? (mayNotCreate && read.get(kind, at));
  const owner = live && read.ownerOf(kind, live);
  const ownText = bundle.copiesRemember && owner ? textAt(live, key) : undefined;
  const slot = { kind, at, key, pkcs12Key, ownText };
  const text = textFor(parent, slot, bundle);
  const unserved = { selected: 1, withoutBundle: 1 };
  if (text === undefined) return { keep: true, reason: "no good bundle yet", counts: unserved };

  const { data, binaryData = data } = contentFor(work, slot, text);
  const liveStore = pkcs12Key && (live?.binaryData ?? live?.data)?.[pkcs12Key];
  const hasStore = !pkcs12Key || liveStore === binaryData?.[pkcs12Key];
  if (live?.data?.[key] === data?.[key] && hasStore)
    return { objects: [copyAt(work, slot, text, adoptionFor(spec, false))], counts: { selected: 1 } };

  const liveText = (live && textAt(live, key)) ?? "";
  const held = live ? fingerprintsOf(read.memo(rootsInCopy, liveText)) : [];
  const isOwn = owner?.controller === "trust" && owner.name === parent.metadata.name;
  const refusal = held.length > 0 ? isOwn && whyLeftToIstiod(bundle, held) : mayNotCreate;
  if (refusal) {
    const evidence = refusal.failedRead ? [] : [failing(refusal)];
    return { keep: true, reason: "the mesh's root would be missing", problems: [refusal], evidence, counts: unserved };
  }

  const counts: Record<string, number> = { selected: 1, outOfStep: 1 };
  const missing = bundle.roots.filter(({ fingerprint }) => !held.includes(fingerprint));
  // One count for a copy that has none, however many roots there are.
  if (held.length === 0 || (!hasStore && missing.length === 0)) counts.withoutBundle = 1;
  else for (const { fingerprint } of missing) counts[lacking(fingerprint)] = 1;
  const existing = { text: liveText, hasOtherStore: !!liveStore && !hasStore, isOurs: !!owner };
  const takeover = live && judgeTakeover(existing, bundle, read);
  const options = adoptionFor(spec, takeover?.needsApproval ?? true);
  options.onFight = istiodBehind(work, held, missing);
  return { objects: [copyAt(work, slot, text, options)], counts, problems: spec.adopt ? takeover?.problems : [] };
}

/** This namespace's copies as they are, which after an edit of `target` is not where they should be. */
const liveSlots = (read: Reader): Slot[] =>
  [ConfigMap, Secret].flatMap((kind: Slot["kind"]) =>
    read.outputs(kind).flatMap((live) => {
      const { namespace, name } = live.metadata;
      const keys = read.ownerOf(kind, live)?.keys ?? [];
      if (name === CRL_NAME && keys[0] === CRL_KEY) return [];
      const key = (keys.length > 1 && keys.find((one) => textAt(live, one)?.includes("-----BEGIN"))) || (keys[0] ?? "");
      return {
        kind,
        at: { namespace, name },
        key,
        pkcs12Key: keys.find((one) => one !== key),
        ownText: textAt(live, key),
      };
    }),
  );

export function copyFor(parent: TrustBundle, namespace: Namespace, bundle: Distribution, read: Reader): Result {
  const { spec } = parent;
  const work = { parent, bundle, read };
  const result = wantedCopy(work, namespace);
  // The engine holds this against the copy: it counts only once that is in step, and fails if that cannot be written.
  if (result.objects) result.evidence = [WORKING];
  if (isSuspended(parent)) {
    // Only the distrust goes out. A copy that it would leave empty gets the bundle.
    const objects = liveSlots(read).flatMap((slot) => {
      const trusted = withoutDistrusted(spec, slot.ownText ?? "");
      const text = trusted === "" ? textFor(parent, slot, bundle) : trusted;
      return text ? copyAt(work, slot, text, { urgent: true }) : [];
    });
    return objects.length > 0 ? { ...result, objects } : result;
  }
  if (!read.holdsDeletions) return result;
  const isTarget = ({ kind, at, key }: Slot): boolean =>
    kind.kind === spec.target.kind && at.name === spec.target.name && key === spec.target.key;
  const leaving = liveSlots(read).flatMap((slot) => {
    const text = result.objects && isTarget(slot) ? undefined : textFor(parent, slot, bundle);
    return text ? copyAt(work, slot, text) : [];
  });
  const isListHeld =
    !result.objects &&
    bundle.revocationList !== undefined &&
    read.outputs(ConfigMap).some(({ metadata }) => metadata.name === CRL_NAME);
  if (isListHeld) leaving.push(revocationCopy(parent, namespace.metadata.name, bundle.revocationList ?? ""));
  return { ...result, leaving };
}
