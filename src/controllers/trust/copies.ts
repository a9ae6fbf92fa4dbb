// What one namespace gets.
import { ConfigMap, defineMemo, describeRef, isPlaceholder, isSuspended, output, refTo } from "../../runtime/index.js";
import { Secret, secretValue, textAt } from "../../runtime/index.js";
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
import { certificatesIn, describeRoot } from "../certificates/pem.js";
import { pkcs12Of } from "../certificates/pkcs12.js";
import type { TrustBundle } from "./api.js";
import { distinct, withoutDistrusted, withOwnRoots, type Root } from "./bundle.js";
import { CRL_KEY, CRL_NAME, revocationCopy } from "./revocation.js";

export interface Distribution {
  /** Undefined while there is nothing fit to distribute. */
  text?: string;
  /** The same as the target kind holds it, and as a trust store, so that all copies share those strings. */
  value?: string;
  store?: string;
  roots: Root[];
  /** The fingerprints of roots that have left the sources, and are not distrusted. */
  formerRoots: string[];
  revocationList?: string;
  /** Sources that stand where a copy would go. */
  sourceNamespaces: string[];
  /** Set while the saved state is lost and would matter. Only each copy then knows what it should retain. */
  copiesRemember: boolean;
}

/** Where a bundle stands, or is to. */
interface Slot {
  kind: Kind<ConfigMap | Secret>;
  at: ObjectName;
  key: string;
  pkcs12Key?: string;
  /** What is there now, if that is ours. */
  ownText?: string;
}

/** Nearly all copies hold one of two texts, so each is parsed once. */
const fingerprintsIn = defineMemo({
  name: "certificates in a copy",
  confidential: true,
  compute: (_, text: string): string[] => certificatesIn(text).map(({ fingerprint }) => fingerprint),
});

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
  const remedy =
    "Restart istiod, which has not taken the change. It writes only the roots in cacerts, so give a bundle with others another target.name.";
  return { severity: "Error", reason: "IstiodBehind", message, remedy };
}

function wantedCopy(work: Work, namespace: Namespace): Result {
  const { parent, bundle, read } = work;
  const [{ spec }, { name }] = [parent, namespace.metadata];
  if (spec.target.kind === "ClusterTrustBundle" && !spec.revocationList)
    return { reason: "the target is in no namespace" };
  if (spec.excludeNamespaces.includes(name)) return { reason: "namespace excluded" };
  if (!read.selectsNamespace(spec.namespaceSelectors, name)) return { reason: "namespace not selected" };
  if (namespace.metadata.deletionTimestamp) return { keep: true, reason: "namespace terminating" };
  const result = spec.target.kind === "ClusterTrustBundle" ? { counts: { selected: 1 } } : rootsIn(work, name);
  if (!spec.revocationList) return result;
  const { revocationList: text } = bundle;
  const isOutOfStep =
    text === undefined ||
    result.keep ||
    result.counts?.outOfStep ||
    read.output(ConfigMap, { namespace: name, name: CRL_NAME })?.data?.[CRL_KEY] !== text;
  const counts = { ...result.counts, outOfStep: isOutOfStep ? (result.counts?.selected ?? 0) : 0 };
  return text === undefined
    ? { ...result, counts, keep: true }
    : { ...result, counts, objects: [...(result.objects ?? []), revocationCopy(parent, name, text)] };
}

function rootsIn(work: Work, namespace: string): Result {
  const { parent, bundle, read } = work;
  const { spec } = parent;
  const [kind, { key, pkcs12Key }] = [kindOf(spec), spec.target];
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
  const live: ConfigMap | undefined = read.output(kind, at);
  const ownText = bundle.copiesRemember && live && read.ownerOf(kind, live) ? textAt(live, key) : undefined;
  const slot = { kind, at, key, pkcs12Key, ownText };
  const text = textFor(parent, slot, bundle);
  if (text === undefined)
    return { keep: true, reason: "no good bundle yet", counts: { selected: 1, withoutBundle: 1 } };

  const counts: Record<string, number> = { selected: 1 };
  const options: OutputOptions = { adopt: spec.adopt, howToAdopt: "set spec.adopt", approveTakeover: false };
  const { data, binaryData = data } = contentFor(work, slot, text);
  const hasStore = !pkcs12Key || (live?.binaryData ?? live?.data)?.[pkcs12Key] === binaryData?.[pkcs12Key];
  if (live?.data?.[key] !== data?.[key] || !hasStore) {
    const held = live ? read.memo(fingerprintsIn, textAt(live, key) ?? "") : [];
    const missing = bundle.roots.filter(({ fingerprint }) => !held.includes(fingerprint));
    // One count for a copy that has none, however many roots there are.
    if (held.length === 0 || (!hasStore && missing.length === 0)) counts.withoutBundle = 1;
    else for (const { fingerprint } of missing) counts[lacking(fingerprint)] = 1;
    counts.outOfStep = 1;
    const losesRoot = held.some((fingerprint) => !bundle.roots.some((root) => root.fingerprint === fingerprint));
    options.approveTakeover = losesRoot || (missing.length > 0 && !!live && !!read.ownerOf(kind, live));
    options.yieldsWith = istiodBehind(work, held, missing);
  }
  return { objects: [copyAt(work, slot, text, options)], counts };
}

/** This namespace's copies as they are, which after an edit of `target` is not where they should be. */
const liveSlots = (read: Reader): Slot[] =>
  [ConfigMap, Secret].flatMap((kind: Slot["kind"]) =>
    read.outputs(kind).flatMap((live) => {
      const [{ namespace, name }, keys] = [live.metadata, read.ownerOf(kind, live)?.keys ?? []];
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
  const [{ spec }, work] = [parent, { parent, bundle, read }];
  const result = wantedCopy(work, namespace);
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
  return {
    ...result,
    leaving: isListHeld
      ? [...leaving, revocationCopy(parent, namespace.metadata.name, bundle.revocationList ?? "")]
      : leaving,
  };
}
