import { isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit, type Document, type Tags } from "yaml";
import { messageOf, UserError } from "../kube/errors.js";
import { isRecord } from "../kube/objects.js";
import type { InputFile } from "./files.js";

export type FieldPath = readonly (string | number)[];

/** One mapping from a file, which may or may not be a Kubernetes object. */
export interface RawDocument {
  value: Record<string, unknown>;
  file: string;
  /** The line of a field, or of the nearest thing around it. */
  lineOf: (path?: FieldPath) => number;
  /** Keys that a mapping has twice. YAML parsers let the last one win, silently. */
  repeatedKeys: () => { key: string; line: number }[];
}

export const MAX_DEPTH = 100;
export const MAX_ALIASES = 10_000;
/** What aliases may add to a document, in values. */
export const MAX_EXPANSION = 1_000_000;

/** kubectl reads YAML 1.1, where `yes` is true, but leaves dates and `1:30` as text. */
const kubectlTags = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === "string" || (!tag.tag.endsWith(":timestamp") && tag.format !== "TIME"));

/** Checks the limits and drops nulls, as the API server does. The copy shares nothing, whatever aliases did. */
function plainData(root: unknown, budget: number): unknown {
  let left = budget;
  const copy = (value: unknown, depth: number): unknown => {
    if (depth > MAX_DEPTH) throw new Error(`it is nested deeper than the limit of ${MAX_DEPTH} levels`);
    if (--left < 0) throw new Error(`its aliases add more than the limit of ${MAX_EXPANSION} values`);
    if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1));
    if (value instanceof Uint8Array) return Buffer.from(value).toString();
    if (!isRecord(value)) return value;
    const entries = Object.entries(value).filter(([, item]) => item !== null);
    return Object.fromEntries(entries.map(([key, item]) => [key, copy(item, depth + 1)]));
  };
  return copy(root, 0);
}

function offsetOf(document: Document, path: FieldPath): number {
  let node: unknown = document.contents;
  let offset = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    const marker: unknown = pair?.key ?? (isSeq(node) ? node.items[Number(step)] : undefined);
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

function repeatedKeysIn(document: Document, path: FieldPath, lines: LineCounter): { key: string; line: number }[] {
  const repeats: { key: string; line: number }[] = [];
  const root = path.length > 0 ? document.getIn(path, true) : document.contents;
  if (!isNode(root)) return repeats;
  visit(root, {
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key) || key.source === "<<") continue;
        if (seen.has(key.value))
          repeats.push({ key: String(key.value), line: lines.linePos(key.range?.[0] ?? 0).line });
        seen.add(key.value);
      }
    },
  });
  return repeats;
}

/** The parser is slow to give up on thousands of opening brackets or dashes. */
const RUNAWAY_NESTING = /(?:[[{]\s*(?:"?\w{1,16}"?:\s*)?){500}|(?:- ){500}/;

/** Splits a file into its mappings. Lists, and `List` objects, give their items. */
export function parseDocuments({ name, text }: InputFile): RawDocument[] {
  const lines = new LineCounter();
  const fail = (line: number, cause: string): UserError =>
    new UserError(`${name}:${line}: cannot be read as YAML or JSON: ${cause}. Correct it, or leave the file out.`);
  const runaway = RUNAWAY_NESTING.exec(text);
  if (runaway) {
    const line = text.slice(0, runaway.index).split("\n").length;
    throw fail(line, `it is nested deeper than the limit of ${MAX_DEPTH} levels`);
  }
  const options = { version: "1.1", customTags: kubectlTags, uniqueKeys: false, prettyErrors: false } as const;
  return parseAllDocuments(text, { ...options, lineCounter: lines, logLevel: "error" }).flatMap((document) => {
    const [error] = document.errors;
    // Some of the parser's messages quote the text, which may be a Secret's.
    if (error) throw fail(lines.linePos(error.pos[0]).line, error.message.replace(/: .*/s, ""));
    let root: unknown;
    try {
      const size = document.range[2] - document.range[0];
      root = plainData(document.toJS({ maxAliasCount: MAX_ALIASES }), size + MAX_EXPANSION);
    } catch (cause) {
      const aliases = `its aliases expand past the limit of ${MAX_ALIASES}`;
      throw fail(lines.linePos(document.range[0]).line, messageOf(cause).replace(/^Excessive alias.*/, aliases));
    }
    const flatten = (value: unknown, at: FieldPath): RawDocument[] => {
      if (Array.isArray(value)) return value.flatMap((item, index) => flatten(item, [...at, index]));
      if (!isRecord(value)) return [];
      if (typeof value.kind === "string" && value.kind.endsWith("List") && Array.isArray(value.items)) {
        // The items of a typed list may leave their type to it.
        const type = value.kind === "List" ? {} : { apiVersion: value.apiVersion, kind: value.kind.slice(0, -4) };
        const items = value.items.map((item: unknown) => (isRecord(item) ? { ...type, ...item } : item));
        return flatten(items, [...at, "items"]);
      }
      const lineOf = (path: FieldPath = []): number => lines.linePos(offsetOf(document, [...at, ...path])).line;
      return [{ value, file: name, lineOf, repeatedKeys: () => repeatedKeysIn(document, at, lines) }];
    };
    return flatten(root, []);
  });
}
