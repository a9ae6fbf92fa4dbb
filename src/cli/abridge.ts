// Certificates and binary data, as a person would compare them.
import { certificatesIn } from "../controllers/certificates/pem.js";
import { mapValues } from "../kube/integers.js";
import { isRecord } from "../kube/objects.js";
import { isPlaceholder } from "../runtime/api/placeholder.js";
import { digest } from "../runtime/values.js";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

function nameOf(pem: string): string {
  const [certificate] = certificatesIn(pem);
  return certificate ? `<certificate ${certificate.subject}, SHA-256 ${certificate.fingerprint}>` : pem;
}

const sizeOf = (base64: unknown): unknown =>
  typeof base64 !== "string" || isPlaceholder(base64)
    ? base64
    : `<${Buffer.byteLength(base64, "base64")} bytes, digest ${digest(base64, 12)}>`;

export function abridged(value: unknown): unknown {
  if (typeof value === "string") return value.replace(CERTIFICATE, nameOf);
  if (Array.isArray(value)) return mapValues(value, abridged);
  if (!isRecord(value)) return value;
  return mapValues(value, (item, key) =>
    key === "binaryData" && isRecord(item) ? mapValues(item, sizeOf) : abridged(item),
  );
}
