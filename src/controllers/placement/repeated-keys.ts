import { isRecord, own } from "../../runtime/index.js";

/** Lists of a pod's spec that an apply merges by key, and in which the server lets a key repeat. */
const KEYS: Record<string, (item: Record<string, unknown>) => unknown> = {
  env: ({ name }) => name,
  ports: ({ containerPort, protocol = "TCP" }) => containerPort && JSON.stringify([containerPort, protocol]),
  hostAliases: ({ ip }) => ip,
  imagePullSecrets: ({ name }) => name,
};

/** Whether a server-side apply would refuse this, though a create would not. */
export function repeatsKeys(value: unknown, field = ""): boolean {
  if (isRecord(value)) return Object.entries(value).some(([key, item]) => repeatsKeys(item, key));
  if (!Array.isArray(value)) return false;
  const keys = value.filter(isRecord).flatMap((item) => own(KEYS, field)?.(item) ?? []);
  return new Set(keys).size < keys.length || value.some((item) => repeatsKeys(item));
}
