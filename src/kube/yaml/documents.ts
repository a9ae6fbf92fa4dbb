import { YAMLException } from "js-yaml";
import { messageOf, UserError } from "../errors.js";
import { isRecord } from "../objects.js";
import { AliasBudget } from "./aliases.js";
import { isRepeatedKey, loadDocuments, MAX_DEPTH, plainData, TOO_DEEP, type Span } from "./parse.js";
import { Positions, type FieldPath } from "./positions.js";
import { KUBECTL_SCHEMA } from "./scalars.js";

/** One mapping from a file, which may or may not be a Kubernetes object. */
export interface RawDocument {
  value: Record<string, unknown>;
  file: string;
  /** The line of a field, or of the nearest thing around it. */
  lineOf: (path?: FieldPath) => number;
  /** Keys that a mapping has twice. YAML parsers let the last one win, silently. */
  repeatedKeys: () => { key: string; line: number }[];
}

interface Parsed {
  roots: unknown[];
  spans: WeakMap<object, Span>;
  hasRepeats: boolean;
}

function parse(text: string, hasRepeats = false): Parsed {
  const spans = new WeakMap<object, Span>();
  try {
    const roots = loadDocuments(text, KUBECTL_SCHEMA, hasRepeats, (value, span) => {
      const mayBeObject = isRecord(value) && (Object.hasOwn(value, "metadata") || Object.hasOwn(value, "kind"));
      if (mayBeObject && !spans.has(value)) spans.set(value, span);
    });
    return { roots, spans, hasRepeats };
  } catch (error) {
    if (isRepeatedKey(error)) return parse(text, true);
    throw error;
  }
}

/** kubectl reads JSON objects that follow one another, as jq prints them. Any other text is one piece. */
function piecesOf(text: string): string[] {
  if (!/^\s*\{\s*"/.test(text) || !/\}\s*\{/.test(text)) return [text];
  const pieces: string[] = [];
  const next = /\s*\{/y;
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}]/g)) {
    if (token === "{") depth++;
    next.lastIndex = index + 1;
    if (token === "}" && --depth === 0 && next.test(text)) pieces.push(text.slice(start, (start = index + 1)));
  }
  return [...pieces, text.slice(start)];
}

const PASTED = [
  [/(^ *|[:-])\u00a0/, "it has a no-break space, as text from a web page may, where YAML needs a plain one"],
  [/^```/, "it has a Markdown fence"],
] as const;

/** The parser stumbles over these, or over the line after, and blames something else. */
function pastingFault(text: string, failedAt: number): [line: number, cause: string] | undefined {
  const lines = text.split("\n", failedAt + 1);
  for (const at of [failedAt - 1, failedAt]) {
    for (const [pattern, cause] of PASTED) if (pattern.test(lines[at] ?? "")) return [at, cause];
  }
  return undefined;
}

/** Splits a file into its mappings. Lists, and `List` objects, give their items. */
export function parseDocuments(
  { name, text }: { name: string; text: string },
  budget = new AliasBudget(),
): RawDocument[] {
  budget.allow(text);
  let linesBefore = 0;
  return piecesOf(text).flatMap((piece, index, all) => {
    const offset = (linesBefore += index > 0 ? (all[index - 1] ?? "").split("\n").length - 1 : 0);
    let line = 0;
    try {
      const { roots, spans, hasRepeats } = parse(piece);
      const found: RawDocument[] = [];
      const visit = (value: unknown, type: object, depth: number): void => {
        if (depth > MAX_DEPTH) throw new Error(TOO_DEEP);
        if (Array.isArray(value)) {
          budget.charge(value);
          return value.forEach((item) => visit(item, type, depth + 1));
        }
        if (!isRecord(value)) return;
        const { apiVersion, kind, items } = value;
        // The items of a typed list may leave their type to it.
        if (typeof kind === "string" && kind.endsWith("List") && Array.isArray(items))
          return visit(items, kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -4) }, depth + 1);
        const span = spans.get(value) ?? { start: 0, end: 0, line: 0, column: 0 };
        const positions = new Positions(piece, { ...span, line: (line = span.line) + offset });
        found.push({
          value: { ...type, ...(plainData(value, budget) as object) },
          file: name,
          lineOf: (path = []) => positions.lineOf(path),
          repeatedKeys: () => (hasRepeats ? positions.repeatedKeys() : []),
        });
      };
      visit(roots, {}, 0);
      return found;
    } catch (error) {
      // The parser's full message quotes the text, which may be a Secret's.
      const [at, cause] =
        error instanceof YAMLException
          ? (pastingFault(piece, error.mark.line) ?? [
              error.mark.line,
              error.reason.replace(/^nesting exceeded.*/, TOO_DEEP).replace(/(:| "| !<).*/s, ""),
            ])
          : [line, messageOf(error)];
      throw new UserError(
        `${name}:${offset + at + 1}: cannot be read as YAML or JSON: ${cause}. Correct it, or leave the file out.`,
      );
    }
  });
}
