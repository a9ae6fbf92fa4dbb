// Which step of a rotation of the mesh's root is due, and whether one was taken too early.
import { equal, someOf, timestamp, type Problem, type Reader } from "../../runtime/index.js";
import { authorityOf } from "../certificates/chain.js";
import { fingerprintsOf, type Certificate } from "../certificates/pem.js";
import { MAX_PODS_LISTED, type RotationStatus } from "./api.js";
import { holdersOf, renewedAt, trusts, versionOf, withoutUnused, withVersion } from "./ca-history.js";
import type { SourceContent } from "./content.js";
import { istiodStarts, type OldPods } from "./mesh-pods.js";
import type { CAHistory, FormerCAVersion, TrustState } from "./state.js";

type RotationRecord = NonNullable<TrustState["rotation"]>;

export interface Rotation {
  state: Pick<TrustState, "rotation" | "istioCA">;
  due?: RotationStatus;
  problem?: Problem;
}

/** The roots of the mesh's CA: those that vouch for its signer, and the others. */
interface Roots {
  all: Certificate[];
  signing: [Certificate, ...Certificate[]];
  idle: Certificate[];
}

function rootsOf(contents: readonly SourceContent[]): Roots | undefined {
  const { certificates: all = [], istio } = contents.find(({ istio }) => istio) ?? {};
  const signs = ({ fingerprint }: Certificate): boolean => istio?.signedBy.includes(fingerprint) ?? false;
  const [first, ...more] = all.filter(signs);
  return first && { all, signing: [first, ...more], idle: all.filter((root) => !signs(root)) };
}

/** Whether the signer is already under the new root. */
function hasSwitched({ signing, idle }: Roots, last: RotationRecord | undefined, history?: CAHistory): boolean {
  const oldest = history?.former[0];
  const isNew = (root: Certificate): boolean => oldest !== undefined && !oldest.roots.includes(authorityOf(root));
  if (signing.some(isNew) !== idle.some(isNew)) return signing.some(isNew);
  if (last) return equal(last.signedBy, fingerprintsOf(signing)) ? last.hasSwitched : !last.hasSwitched;
  // Without a history, the root that was made last is taken for the new one.
  const newest = (some: Certificate[]): number => Math.max(...some.map(({ notBefore }) => notBefore));
  return newest(signing) > newest(idle);
}

function recordOf(
  roots: Roots,
  last: RotationRecord | undefined,
  history: CAHistory | undefined,
  read: Reader,
): RotationRecord | undefined {
  if (roots.idle.length === 0) return undefined;
  const now = { roots: fingerprintsOf(roots.all).sort(), signedBy: fingerprintsOf(roots.signing) };
  if (last && equal(last.roots, now.roots) && equal(last.signedBy, now.signedBy)) return last;
  return { ...now, hasSwitched: hasSwitched(roots, last, history), since: timestamp(read.now()) };
}

/** Where a rotation is found under way, pods may still be at the step before. */
function firstHistory(roots: Roots, record: RotationRecord | undefined, namespace: string, read: Reader): CAHistory {
  const current = versionOf(roots.all, roots.signing);
  const [other, ...more] = roots.idle;
  if (!record || !other) return { current, former: [] };
  const before = record.hasSwitched ? versionOf(roots.all, [other, ...more]) : versionOf(roots.signing, roots.signing);
  const { value: starts, problem } = read.attempt(() => istiodStarts(namespace, read));
  const hasRestarted = !problem && starts.length > 0 && starts.every((start) => start > Date.parse(record.since));
  const endedAt = hasRestarted ? timestamp(Math.max(...starts)) : undefined;
  return { current, former: [{ ...before, replacedAt: record.since, endedAt }] };
}

function restartAdvice({ names, hasZtunnel }: OldPods): string {
  const ambient = " In ambient mode ztunnel holds the certificates, so restarting a workload renews nothing.";
  return `Restart ${someOf(names)}.${hasZtunnel ? ambient : ""}`;
}

/** Set while pods run that could not talk to one with a certificate of the current version. */
function tooEarly({ current, former }: CAHistory, read: Reader): Omit<Rotation, "state"> | undefined {
  const atOdds = former.filter((version) => !trusts(version, current) || !trusts(current, version));
  const [oldest] = atOdds;
  if (!oldest) return undefined;
  const pods = holdersOf(atOdds, read);
  if (pods.names.length === 0) return undefined;
  const wayBack = trusts(oldest, current)
    ? `Put the root ${oldest.signingRoot} back into the CA's Secret, beside the other.`
    : `Put the former signer, under the root ${oldest.signingRoot}, back into the CA's Secret, with both roots.`;
  const remedy = `${wayBack} Until then restart nothing, and afterwards follow status.rotation.`;
  const fault = trusts(oldest, current)
    ? "A root has left the mesh's CA while pods may still have certificates under it"
    : `The mesh's CA signs under the root ${current.signingRoot}, which pods may not trust yet`;
  const message = `${fault}, so new pods could not talk to ${someOf(pods.names)}`;
  return {
    problem: { severity: "Error", reason: "RotationTooEarly", message, remedy },
    due: { step: "GoBack", message: remedy },
  };
}

function withoutIstiod(namespace: string, read: Reader): RotationStatus | undefined {
  if (istiodStarts(namespace, read).length > 0) return undefined;
  const message = `No pod in ${namespace} is labelled app: istiod, so it cannot be told whether istiod has taken the change.`;
  return { step: "RestartIstiod", message };
}

function stepDue(roots: Roots, record: RotationRecord, former: FormerCAVersion[], read: Reader): RotationStatus {
  if (former.some(({ endedAt }) => !endedAt)) {
    const change = record.hasSwitched ? "new signer" : "new root";
    const message = `Restart istiod, so that it takes the ${change}. Not all of its pods are newer than ${record.since}.`;
    return { step: "RestartIstiod", message };
  }
  const next = record.hasSwitched
    ? `remove the root ${fingerprintsOf(roots.idle).join(", ")} from cacerts`
    : "switch the signer in cacerts";
  if (former.length === 0) {
    const message = `Every meshed pod in this cluster is newer than the last step, or has had 24 hours to renew its certificate. Unless others are older or certificates last longer, ${next}.`;
    return { step: record.hasSwitched ? "RemoveOldRoot" : "SwitchSigner", message };
  }
  const pods = holdersOf(former, read);
  const until = timestamp(Math.max(...former.map(renewedAt)));
  const message = `${restartAdvice(pods)} Or wait until ${until}, if certificates last 24 hours. Only then ${next}.`;
  return { step: "RenewWorkloads", message, podsToRestart: pods.names.slice(0, MAX_PODS_LISTED) };
}

/** Undefined unless a source shows what the mesh's CA signs under. */
export function rotationOf(
  contents: readonly SourceContent[],
  saved: TrustState | undefined,
  istioNamespace: string,
  read: Reader,
): Rotation | undefined {
  const roots = rootsOf(contents);
  if (!roots) return undefined;
  const known = saved?.istioCA && withVersion(saved.istioCA, versionOf(roots.all, roots.signing), istioNamespace, read);
  const record = recordOf(roots, saved?.rotation, known, read);
  const history = known ?? firstHistory(roots, record, istioNamespace, read);
  const { value, problem } = read.attempt((): Rotation => {
    const istioCA = withoutUnused(history, istioNamespace, read);
    const state = { rotation: record, istioCA };
    const fault = tooEarly(istioCA, read);
    if (fault || !record) return { state, ...fault };
    return { state, due: withoutIstiod(istioNamespace, read) ?? stepDue(roots, record, istioCA.former, read) };
  });
  // While pods cannot be read, nothing is forgotten and no step is advised.
  return value ?? { state: { rotation: record, istioCA: history }, problem };
}
