// How a state's JSON lies in ConfigMaps. This is stored: forms may be added, but never change meaning.
import { gunzipSync, gzipSync } from "node:zlib";
import type { ObjectName } from "../../kube/objects.js";
import { ConfigMap } from "../api/core-kinds.js";
import { output, type Output } from "../api/output.js";
import { digest } from "../values.js";

const PLAIN = "state.json";
/** The gzipped JSON in base64, or the next piece of it. */
const PACKED = "state.json.gz.base64";
/** The names of the ConfigMaps with the other pieces, one per line. */
const PARTS = "parts";
/** A ConfigMap holds 1 MiB, its keys included. */
const CAPACITY = 1_040_000;
const MAX_UNPACKED_BYTES = 256 << 20;

type Data = Record<string, string>;

export interface Layout {
  head: Output;
  /** Named by their content, and written before the head, so that a crash never leaves a mix of two states. */
  parts: Output[];
}

export function layOut(text: string, { namespace, name }: ObjectName, minIntervalMs?: number): Layout {
  const holding = (name: string, data: Data, needs?: Output[]): Output =>
    output(ConfigMap, { metadata: { namespace, name }, data }, { needs, minIntervalMs });
  if (Buffer.byteLength(text) <= CAPACITY) return { head: holding(name, { [PLAIN]: text }), parts: [] };
  const packed = gzipSync(text).toString("base64");
  const parts: Output[] = [];
  for (let start = CAPACITY; start < packed.length; start += CAPACITY) {
    const piece = packed.slice(start, start + CAPACITY);
    parts.push(holding(`${name}-${digest([start, piece])}`, { [PACKED]: piece }));
  }
  const names = parts.map(({ object }) => object.metadata.name).join("\n");
  return { head: holding(name, { [PACKED]: packed.slice(0, CAPACITY), [PARTS]: names }, parts), parts };
}

export const partsOf = (head: Data): string[] => head[PARTS]?.split("\n").filter(Boolean) ?? [];

/** Throws if the pieces are damaged. */
export function textOf(head: Data, parts: readonly (Data | undefined)[]): string {
  if (head[PLAIN] !== undefined) return head[PLAIN];
  const packed = [head, ...parts].map((data) => data?.[PACKED] ?? "").join("");
  return gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
}
