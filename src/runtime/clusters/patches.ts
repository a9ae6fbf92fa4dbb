// Updates that an apply cannot make.
import type { CallOptions, Client } from "../../kube/client.js";
import { ApiError } from "../../kube/errors.js";
import { isRecord, type AnyObject, type ApiResource, type ManagedFieldsEntry } from "../../kube/objects.js";
import { merge } from "./merge.js";
import { equal, own } from "../values.js";

interface PatchOperation {
  op: "add" | "remove" | "replace" | "test";
  path: string;
  value?: unknown;
}

/** Patched key by key: the cache does not hold every annotation, and others' keys must stay. */
const KEYED = new Set(["", "/metadata", "/metadata/labels", "/metadata/annotations", "/data", "/binaryData"]);

function changes(path: string, before: unknown, after: unknown): PatchOperation[] {
  if (equal(before, after)) return [];
  if (after === undefined) return [{ op: "remove", path }];
  if (!KEYED.has(path) || !isRecord(before) || !isRecord(after)) return [{ op: "add", path, value: after }];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    changes(`${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`, own(before, key), own(after, key)),
  );
}

/** Turns exactly this version of an object into another. Only in status may the server drop fields that it lacks. */
export function patchInPlace(
  client: Client,
  resource: ApiResource,
  live: AnyObject,
  object: AnyObject,
  options: CallOptions & { subresource?: "status" },
): Promise<AnyObject> {
  const operations: PatchOperation[] = [
    { op: "test", path: "/metadata/uid", value: live.metadata.uid },
    { op: "replace", path: "/metadata/resourceVersion", value: live.metadata.resourceVersion },
    ...changes("", live, object),
  ];
  return client.patch(resource, live.metadata, operations, { ...options, strict: !options.subresource });
}

function union(a: unknown, b: unknown): Record<string, unknown> {
  const left = isRecord(a) ? a : {};
  const right = isRecord(b) ? b : {};
  const keys = Object.keys({ ...left, ...right });
  return Object.fromEntries(keys.map((key) => [key, union(own(left, key), own(right, key))]));
}

/** Has the effect of an apply, by a create or a patch. `live` is the version at which ownership was judged. */
export async function applyByPatch(
  client: Client,
  resource: ApiResource,
  object: AnyObject,
  live: AnyObject | undefined,
  options: CallOptions,
): Promise<AnyObject> {
  const isOurs = ({ manager, subresource }: ManagedFieldsEntry): boolean =>
    manager === client.userAgent && !subresource;
  const ownedIn = ({ metadata: { managedFields = [] } }: AnyObject): Record<string, unknown> =>
    managedFields.filter(isOurs).reduce<Record<string, unknown>>((all, { fieldsV1 }) => union(all, fieldsV1), {});

  const stored = live && (await client.get(resource, live.metadata));
  if (stored?.metadata.resourceVersion !== live?.metadata.resourceVersion) throw new ApiError(409, "it has changed");
  const written = stored
    ? await patchInPlace(
        client,
        resource,
        stored,
        merge(stored, object, ownedIn(stored), "whole") as AnyObject,
        options,
      )
    : await client.create(resource, object, options);

  // Recorded as applied, or a later apply could never remove these fields.
  const entries = written.metadata.managedFields ?? [];
  const applied = { ...entries.find(isOurs), operation: "Apply", fieldsV1: ownedIn(written) };
  const metadata = { ...written.metadata, managedFields: [...entries.filter((entry) => !isOurs(entry)), applied] };
  return patchInPlace(client, resource, written, { ...written, metadata }, options);
}
