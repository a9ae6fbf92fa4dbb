import { Composer, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, Parser, visit } from "yaml";
import type { Document, Tags, YAMLMap } from "yaml";
import { messageOf, UserError } from "../kube/errors.js";
import { setInteger } from "../kube/integers.js";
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

const MAX_DEPTH = 100;
const MAX_ALIASES = 10_000;
/** What aliases may add to a document, in values. */
const MAX_EXPANSION = 1_000_000;

/** kubectl reads YAML 1.1, where `yes` is true, but leaves dates and `1:30` as text. */
const kubectlTags = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === "string" || (!tag.tag.endsWith(":timestamp") && tag.format !== "TIME"));

/** Checks the limits and drops nulls, as the API server does. The copy shares nothing, whatever aliases did. */
function plainData(root: unknown, budget: number): unknown {
  let left = budget;
  const copy = (value: unknown, depth: number): unknown => {
    if (depth > MAX_DEPTH) throw new Error(`it is nested deeper than the limit of ${MAX_DEPTH} levels`);
    if (--left < 0) throw new Error(`its aliases add more than the limit of ${MAX_EXPANSION} values`);
    if (value instanceof Uint8Array) return Buffer.from(value).toString();
    if (typeof value !== "object" || value === null) return value;
    const isList = Array.isArray(value);
    const holder = (isList ? value.slice() : { ...value }) as Record<string, unknown>;
    for (const [key, item] of Object.entries(holder)) {
      if (item === null && !isList) delete holder[key];
      else holder[key] = copy(item, depth + 1);
      if (typeof item === "bigint") setInteger(holder, key, String(item));
    }
    return holder;
  };
  return copy(root, 0);
}

const OPTIONS = {
  version: "1.1",
  customTags: kubectlTags,
  intAsBigInt: true,
  uniqueKeys: false,
  prettyErrors: false,
  logLevel: "error",
} as const;

/** One document's positions. It is parsed again if they are asked for, which is rare. */
class SyntaxTree {
  private document?: Document;
  /** The start of the document's first line, since indentation counts. */
  private readonly origin: number;

  constructor(
    private readonly text: string,
    private readonly lines: LineCounter,
    start: number,
    private readonly end: number,
  ) {
    this.origin = start - (lines.linePos(start).col - 1);
  }

  lineOf(path: FieldPath): number {
    let node: unknown = this.parsed().contents;
    let marker = node;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
      const next: unknown = pair?.key ?? (isSeq(node) ? node.items[Number(step)] : undefined);
      if (!isNode(next)) break;
      [marker, node] = [next, pair ? pair.value : next];
    }
    return this.lineOfNode(marker);
  }

  repeatedKeys(path: FieldPath): { key: string; line: number }[] {
    const repeats: { key: string; line: number }[] = [];
    const root = path.length > 0 ? this.parsed().getIn(path, true) : this.parsed().contents;
    const check = (_: unknown, map: YAMLMap): void => {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key) || key.source === "<<") continue;
        if (seen.has(key.value)) repeats.push({ key: String(key.value), line: this.lineOfNode(key) });
        seen.add(key.value);
      }
    };
    if (isNode(root)) visit(root, { Map: check });
    return repeats;
  }

  private parsed(): Document {
    return (this.document ??= parseDocument(this.text.slice(this.origin, this.end), OPTIONS));
  }

  private lineOfNode(node: unknown): number {
    return this.lines.linePos(this.origin + ((isNode(node) && node.range?.[0]) || 0)).line;
  }
}

function hasRepeatedKeys(node: unknown): boolean {
  if (!isMap(node)) return isSeq(node) && node.items.some(hasRepeatedKeys);
  const keys = new Set(node.items.map(({ key }) => (isScalar(key) ? key.value : key)));
  return keys.size < node.items.length || node.items.some(({ value }) => hasRepeatedKeys(value));
}

function mappingsIn(value: unknown, at: FieldPath): { value: Record<string, unknown>; at: FieldPath }[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => mappingsIn(item, [...at, index]));
  if (!isRecord(value)) return [];
  if (typeof value.kind !== "string" || !value.kind.endsWith("List") || !Array.isArray(value.items))
    return [{ value, at }];
  // The items of a typed list may leave their type to it.
  const type = value.kind === "List" ? {} : { apiVersion: value.apiVersion, kind: value.kind.slice(0, -4) };
  return mappingsIn(
    value.items.map((item: unknown) => (isRecord(item) ? { ...type, ...item } : item)),
    [...at, "items"],
  );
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
  const mappings: RawDocument[] = [];
  // One document at a time: holding every syntax tree costs more in garbage collection than the parsing does.
  for (const document of new Composer(OPTIONS).compose(new Parser(lines.addNewLine).parse(text))) {
    const [error] = document.errors;
    // Some of the parser's messages quote the text, which may be a Secret's.
    if (error) throw fail(lines.linePos(error.pos[0]).line, error.message.replace(/: .*/s, ""));
    const [start, , end] = document.range;
    let root: unknown;
    try {
      root = plainData(document.toJS({ maxAliasCount: MAX_ALIASES }), end - start + MAX_EXPANSION);
    } catch (cause) {
      const aliases = `its aliases expand past the limit of ${MAX_ALIASES}`;
      throw fail(lines.linePos(start).line, messageOf(cause).replace(/^Excessive alias.*/, aliases));
    }
    const repeats = hasRepeatedKeys(document.contents);
    const tree = new SyntaxTree(text, lines, start, end);
    for (const { value, at } of mappingsIn(root, [])) {
      const lineOf = (path: FieldPath = []): number => tree.lineOf([...at, ...path]);
      mappings.push({ value, file: name, lineOf, repeatedKeys: () => (repeats ? tree.repeatedKeys(at) : []) });
    }
  }
  return mappings;
}
