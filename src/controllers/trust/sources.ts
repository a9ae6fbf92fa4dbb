import { ConfigMap, defineMemo, describeRef, digest, refTo, Secret } from "../../runtime/index.js";
import type { Kind, KubeObject, Reader } from "../../runtime/index.js";
import { certificatesIn, fingerprintsOf } from "../certificates/pem.js";
import { selectsNothing } from "../selectors.js";
import type { TrustBundle, TrustSource } from "./api.js";
import { trustTest } from "./bundle.js";
import { publicRoots } from "./public-roots.js";
import { ClusterTrustBundle, whyUnserved } from "./cluster-bundle.js";
import { contentAt, contentOf, missing, signerIn, type SourceContent } from "./content.js";
import { ISTIO_CA_SECRETS, readIstioCA } from "./istio-ca.js";
import type { TrustState } from "./state.js";

const mozillaRoots = defineMemo({
  name: "public roots",
  compute: (): SourceContent => ({ ...contentOf(publicRoots().pem, "The list of public roots"), isPublic: true }),
});

interface Reading {
  parent: string;
  field: string;
  read: Reader;
}

function absent(kind: Kind, at: { namespace?: string; name: string }, read: Reader): SourceContent[] {
  const ref = refTo(kind, at);
  const placeholder = read.assume(ref);
  return [placeholder ? { placeholder } : missing(ref, `${describeRef(ref)} does not exist`)];
}

/** A bundle's own copies are passed over, or no root could ever leave it. */
function selectedAmong<T extends KubeObject>(
  kind: Kind,
  objects: readonly T[],
  contentsOf: (object: T) => SourceContent[],
  { parent, field, read }: Reading,
): SourceContent[] {
  const others = objects.filter((object) => {
    const owner = read.ownerOf(kind, object);
    return owner?.controller !== "trust" || owner.name !== parent;
  });
  if (others.length > 0)
    return others.flatMap((object) => contentsOf(object).map((content) => ({ ...content, selected: refTo(object) })));
  const placeholder = read.assume({ kind: kind.kind, name: `selected by ${field} of TrustBundle ${parent}` });
  if (placeholder) return [{ placeholder }];
  const warning = selectsNothing(`${field} matches no ${kind.kind}`, "Check it for a typo, or label the objects.");
  return [{ selectsNothing: true, warning }];
}

function readKeys(
  kind: Kind<Secret | ConfigMap>,
  { namespace, name, selector, key }: NonNullable<TrustSource["secret"]>,
  reading: Reading,
): SourceContent[] {
  const contentsOf = (object: Secret | ConfigMap): SourceContent[] => {
    const keys = key ? [key] : Object.keys({ ...object.data, ...(object as ConfigMap).binaryData }).sort();
    if (keys.length === 0) return [contentOf("", describeRef(refTo(object)), refTo(object))];
    return keys.map((one) => {
      const content = contentAt(object, one);
      return { ...content, warning: kind === Secret ? signerIn(object, one, content).mismatch : undefined };
    });
  };
  const { read } = reading;
  if (!name) return selectedAmong(kind, read.list(kind, { namespace, selector }), contentsOf, reading);
  const object = read.get(kind, { namespace, name });
  return object ? contentsOf(object) : absent(kind, { namespace, name }, read);
}

function readClusterBundles(
  { name, signerName, selector }: NonNullable<TrustSource["clusterTrustBundle"]>,
  reading: Reading,
): SourceContent[] {
  const { read } = reading;
  const problem = whyUnserved(read);
  if (problem) return [{ problem }];
  const contentsOf = (object: ClusterTrustBundle): SourceContent[] => [
    contentOf(object.spec?.trustBundle ?? "", describeRef(refTo(object)), refTo(object)),
  ];
  if (!name)
    return selectedAmong(
      ClusterTrustBundle,
      read.list(ClusterTrustBundle, { selector }).filter(({ spec }) => spec?.signerName === signerName),
      contentsOf,
      reading,
    );
  const object = read.get(ClusterTrustBundle, { name });
  return object ? contentsOf(object) : absent(ClusterTrustBundle, { name }, read);
}

/** For the saved state. */
export function selectorsIn({ sources }: TrustBundle["spec"]): string[] | undefined {
  const selecting = sources.filter(({ secret, configMap, clusterTrustBundle }) => {
    const objects = secret ?? configMap ?? clusterTrustBundle;
    return objects && !objects.name;
  });
  return selecting.length > 0 ? selecting.map((source) => digest(source)) : undefined;
}

/**
 * A selector may run empty, since that is how a root is withdrawn. One that is empty from the start, in an edit that also
 * takes a root away, is more likely a typo, and counts as broken.
 */
function refusingTypos(spec: TrustBundle["spec"], bySource: SourceContent[][], saved?: TrustState): SourceContent[] {
  const all = bySource.flat();
  const isNew = (index: number): boolean => !saved?.selectors?.includes(digest(spec.sources[index]));
  const suspects = bySource.flatMap((contents, index) => contents.filter((one) => one.selectsNothing && isNew(index)));
  if (suspects.length === 0) return all;
  const given = fingerprintsOf(all.flatMap(({ certificates = [] }) => certificates));
  const wanted = certificatesIn(saved?.sources).filter(trustTest([...spec.distrust, ...(saved?.distrusted ?? [])]));
  if (wanted.every(({ fingerprint }) => given.includes(fingerprint))) return all;
  const remedy = "Correct it, or remove it from spec.sources. The copies stay as they are.";
  return all.map((content) => {
    if (!suspects.includes(content)) return content;
    const message = `${content.warning?.message}, and a root would leave the bundle`;
    return { problem: { severity: "Error", reason: "SourceMissing", message, remedy } };
  });
}

export function readSources(
  { metadata, spec }: TrustBundle,
  istioNamespace: string,
  saved: TrustState | undefined,
  read: Reader,
): SourceContent[] {
  const bySource = spec.sources.map((source, index): SourceContent[] => {
    const reading = { parent: metadata.name, field: `spec.sources[${index}]`, read };
    const { value, problem } = read.attempt(() => {
      if (source.secret) return readKeys(Secret, source.secret, reading);
      if (source.configMap) return readKeys(ConfigMap, source.configMap, reading);
      if (source.clusterTrustBundle) return readClusterBundles(source.clusterTrustBundle, reading);
      if (source.istioCA) return [readIstioCA(istioNamespace, saved?.cacerts, read)];
      return [source.publicRoots ? read.memo(mozillaRoots) : contentOf(source.inline ?? "", `${reading.field}.inline`)];
    });
    return value ?? [{ problem, cacerts: source.istioCA && saved?.cacerts }];
  });
  return refusingTypos(spec, bySource, saved);
}

/** The namespaces in which a copy would overwrite a source. One that is named counts whether or not it exists now. */
export function namespacesWhereTargetIsSource(
  { sources, target }: TrustBundle["spec"],
  contents: readonly SourceContent[],
  istioNamespace: string,
): string[] {
  const named = sources.flatMap((source): { namespace?: string; name?: string }[] => {
    if (source.istioCA)
      return target.kind === "Secret" ? ISTIO_CA_SECRETS.map((name) => ({ namespace: istioNamespace, name })) : [];
    return [(target.kind === "Secret" ? source.secret : source.configMap) ?? {}];
  });
  const found = contents.flatMap(({ selected }) => (selected?.kind === target.kind ? selected : []));
  return [
    ...new Set([...named, ...found].flatMap(({ namespace = "", name }) => (name === target.name ? namespace : []))),
  ];
}
