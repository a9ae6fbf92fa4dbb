// Istio's revocation list. Unlike the root's copy, this one decides which peers a sidecar accepts.
import {
  ConfigMap,
  isPlaceholder,
  output,
  timestamp,
  type Output,
  type Problem,
  type Reader,
} from "../../runtime/index.js";
import { parseRevocationLists } from "../certificates/crl.js";
import type { TrustBundle } from "./api.js";
import type { SourceContent } from "./content.js";
import { adoptionFor } from "./takeover.js";

export const CRL_NAME = "istio-ca-crl";
export const CRL_KEY = "ca-crl.pem";
/** It is saved beside the roots, in a state that a ConfigMap should hold. */
const MAX_BYTES = 500_000;

export const LAPSED = "RevocationListLapsed";

export const LAPSE_GAUGE = {
  revocation_list_expiry_timestamp_seconds: { help: "When the first revocation list in use lapses.", as: "timestamp" },
} as const;

export interface Revocation {
  /** Undefined while there is no good one. Empty if the CA has none. */
  text?: string;
  lapsesAt: number;
  problems: Problem[];
}

export function revocationOf(contents: readonly SourceContent[], saved: string | undefined, read: Reader): Revocation {
  const source = contents.find(({ istio }) => istio)?.istio?.revocationList;
  const isGood = source !== undefined && source.length <= MAX_BYTES && parseRevocationLists(source) !== undefined;
  const text = isGood ? source : (saved ?? contents.find(({ placeholder }) => placeholder)?.placeholder);
  const lists = (text && !isPlaceholder(text) && parseRevocationLists(text)) || [];
  const problems = lists.flatMap(({ thisUpdate, nextUpdate }): Problem[] => {
    if (nextUpdate === Infinity || !read.passed(nextUpdate - (nextUpdate - thisUpdate) / 3)) return [];
    const [severity, reason, verb] = read.passed(nextUpdate)
      ? (["Error", LAPSED, "lapsed"] as const)
      : (["Warning", "RevocationListLapsing", "lapses"] as const);
    const message = `A revocation list ${verb} at ${timestamp(nextUpdate)}. From then on, sidecars refuse every certificate of its CA`;
    return [{ severity, reason, message, remedy: `Put a newer one under ${CRL_KEY} in cacerts.` }];
  });
  if (source !== undefined && !isGood) {
    const message = `The key ${CRL_KEY} of cacerts holds something other than revocation lists in PEM, or more than ${MAX_BYTES} bytes`;
    problems.push({
      severity: "Error",
      reason: "RevocationListInvalid",
      message,
      remedy: "Correct it. The last good list stays.",
    });
  }
  return { text, problems, lapsesAt: Math.min(...lists.map(({ nextUpdate }) => nextUpdate)) };
}

/** To empty someone else's list would let every revoked certificate back in. */
export const revocationCopy = ({ spec }: TrustBundle, namespace: string, text: string, liveText?: string): Output =>
  output(
    ConfigMap,
    { metadata: { namespace, name: CRL_NAME, labels: { "istio.io/config": "true" } }, data: { [CRL_KEY]: text } },
    adoptionFor(spec, text === "" && !!liveText),
  );
