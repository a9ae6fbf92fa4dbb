// Which roots a bundle may take out of a copy that someone else wrote.
import { defineMemo, type OutputOptions, type Problem, type Reader } from "../../runtime/index.js";
import { certificatesIn, describeRoot, fingerprintsOf, type Certificate } from "../certificates/pem.js";
import type { TrustBundle } from "./api.js";
import type { Distribution } from "./distribution.js";

/** Nearly all copies hold one of two texts, so each is parsed once. */
export const rootsInCopy = defineMemo({
  name: "certificates in a copy",
  confidential: true,
  compute: (_, text: string): Certificate[] => certificatesIn(text),
});

/** How every object of a bundle treats one that is there already. */
export const adoptionFor = (spec: TrustBundle["spec"], needsApproval: boolean): OutputOptions => ({
  adopt: { when: spec.adopt, howTo: "set spec.adopt", needsApproval },
});

export const OTHER_TARGET = "Give the bundle a spec.target.name of its own, or add that root to spec.sources.";

/** Those of `held` that the bundle lacks, and that someone may still depend on. */
export const lostAmong = (held: readonly Certificate[], accountedFor: readonly string[], read: Reader): Certificate[] =>
  held.filter(({ fingerprint, notAfter }) => !accountedFor.includes(fingerprint) && !read.passed(notAfter));

/** What stands where a copy is to go. */
export interface Existing {
  text: string;
  /** Whether it has a trust store that would be overwritten. */
  hasOtherStore?: boolean;
  /** Whether a bundle wrote it. */
  isOurs: boolean;
}

function describeLoss(existing: Existing, bundle: Distribution, read: Reader): string | undefined {
  if (bundle.isAssumed) return undefined;
  const held = read.memo(rootsInCopy, existing.text);
  const [root] = lostAmong(held, bundle.accountedFor, read);
  if (root) return `the root ${describeRoot(root)}`;
  const isOpaque = held.length === 0 && (existing.text.includes("-----BEGIN") || existing.hasOtherStore);
  return isOpaque ? "certificates that cannot be read" : undefined;
}

/** Whether overwriting it waits for approval, and what to say beside the hold. */
export function judgeTakeover(
  existing: Existing,
  bundle: Distribution,
  read: Reader,
): { needsApproval: boolean; problems: Problem[] } {
  const loss = describeLoss(existing, bundle, read);
  if (existing.isOurs) {
    // The engine asks this only of a deleted bundle's copies. Those do not gain a root unasked either.
    const held = fingerprintsOf(read.memo(rootsInCopy, existing.text));
    const gainsRoot = bundle.roots.some(({ fingerprint }) => !held.includes(fingerprint));
    return { needsApproval: gainsRoot || loss !== undefined, problems: [] };
  }
  if (!loss) return { needsApproval: false, problems: [] };
  const message = `Taking over the existing copies would remove ${loss}`;
  return {
    needsApproval: true,
    problems: [{ severity: "Warning", reason: "TakeoverRemovesRoot", message, remedy: OTHER_TARGET }],
  };
}
