// CEL with a bound on its cost. The library has none, so each expression is made to pay for its steps as it takes them.
import type * as Cel from "@bufbuild/cel";
import { isRecord, messageOf, type Reader } from "../../../runtime/index.js";

type Library = typeof Cel;
export type Expr = NonNullable<ReturnType<Library["parse"]>["expr"]>;

export const MAX_LENGTH = 2048;
export const MAX_COST = 20_000;
export const TOO_COSTLY = `it costs more than ${MAX_COST.toLocaleString("en")} steps`;
const CHARACTERS_PER_STEP = 32;

export type Outcome = { value: unknown; error?: undefined } | { value?: undefined; error: string };

export interface Expression {
  /** The variables that it names. */
  variables: ReadonlySet<string>;
  evaluate(variables: Record<string, unknown>): Outcome;
}

export const loadLibrary = (): Promise<Library> => import("@bufbuild/cel");

/** JSON as CEL takes it. Whole numbers are integers, as they are to Kubernetes. */
export function toCel(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toCel);
  if (isRecord(value))
    return new Map(Object.entries(value).flatMap(([key, item]) => (item === undefined ? [] : [[key, toCel(item)]])));
  return Number.isSafeInteger(value) ? BigInt(value as number) : value;
}

/** What is left of one evaluation's allowance. */
class Meter {
  left = 0;

  constructor(private readonly cel: Library) {}

  pay(cost: number): void {
    if ((this.left -= cost) < 0) throw new Error(TOO_COSTLY);
  }

  /** No operation but a match takes longer than its operands are large. */
  payFor(value: Cel.CelValue): void {
    const hasLength = typeof value === "string" || value instanceof Uint8Array;
    this.pay(1 + (hasLength ? value.length / CHARACTERS_PER_STEP : 0));
    if (this.cel.isCelList(value)) for (const item of value) this.payFor(item);
    else if (this.cel.isCelMap(value)) for (const item of value.values()) this.payFor(item);
  }

  /** RE2 takes the size of the text times that of the pattern with its repeats written out, which it limits to 1,000. */
  payForMatch(pattern: string, text: string): void {
    const repeats = [...pattern.matchAll(/\{(?:\d*,)?(\d+),?\}/g)].reduce(
      (product, [, count]) => product * Math.max(1, Number(count)),
      1,
    );
    this.pay(pattern.length * Math.min(repeats, 1000) * (1 + text.length / CHARACTERS_PER_STEP));
  }

  functions(): Cel.CelFunc[] {
    const {
      celFunc,
      CelScalar: { BOOL, DYN, INT, STRING },
    } = this.cel;
    return [
      celFunc("@operand", [DYN], DYN, (value) => (this.payFor(value), value)),
      celFunc("@pattern", [STRING, STRING], STRING, (pattern, text) => (this.payForMatch(pattern, text), pattern)),
      celFunc("@turn", [BOOL, INT], BOOL, (goesOn, size) => (this.pay(Number(size)), goesOn)),
    ];
  }
}

export function childrenOf({ exprKind: { case: form, value } }: Expr): Expr[] {
  if (form === "selectExpr") return value.operand ? [value.operand] : [];
  if (form === "callExpr") return value.target ? [value.target, ...value.args] : value.args;
  if (form === "listExpr") return value.elements;
  if (form === "structExpr")
    return value.entries.flatMap(({ keyKind, value: item }) =>
      [keyKind.case === "mapKey" ? keyKind.value : [], item ?? []].flat(),
    );
  if (form !== "comprehensionExpr") return [];
  return [value.iterRange, value.accuInit, value.loopCondition, value.loopStep, value.result].flatMap(
    (one) => one ?? [],
  );
}

const nodesOf = (expr: Expr): Expr[] => [expr, ...childrenOf(expr).flatMap(nodesOf)];
const nameOf = ({ exprKind }: Expr): string | undefined =>
  exprKind.case === "identExpr" ? exprKind.value.name : undefined;

const call = (name: string, first: Expr, ...rest: Expr[]): Expr => ({
  ...first,
  exprKind: { case: "callExpr", value: { $typeName: "cel.expr.Expr.Call", function: name, args: [first, ...rest] } },
});

/** These look at no more than one element of an operand, or must be free to pass an error over. */
const FREE = new Set(["_&&_", "_||_", "_?_:_", "_[_]", "!_", "@not_strictly_false"]);

function addPayments(nodes: readonly Expr[], cel: Library): void {
  // An accumulator grows by one element a turn, and the turn is paid for.
  const paid = (operand: Expr): Expr =>
    /^(@|__result__)/.test(nameOf(operand) ?? "") ? operand : call("@operand", operand);
  const sizes = new Map(
    nodes.map((node) => [node, node.exprKind.case === "comprehensionExpr" ? nodesOf(node).length : 0]),
  );
  for (const node of nodes) {
    const { case: form, value } = node.exprKind;
    if (form === "comprehensionExpr" && value.loopCondition && value.iterRange) {
      value.iterRange = paid(value.iterRange);
      value.loopCondition = call("@turn", value.loopCondition, cel.parse(String(sizes.get(node))).expr);
    } else if (form === "callExpr" && !FREE.has(value.function)) {
      value.target &&= paid(value.target);
      value.args = value.args.map(paid);
      const [text, pattern] = childrenOf(node);
      if (value.function === "matches" && text && pattern) value.args.splice(-1, 1, call("@pattern", pattern, text));
    }
  }
}

function toJson(value: Cel.CelValue, cel: Library): unknown {
  if (cel.isCelList(value)) return [...value].map((item) => toJson(item, cel));
  if (cel.isCelMap(value))
    return Object.fromEntries([...value].map(([key, item]) => [String(toJson(key, cel)), toJson(item, cel)]));
  if (typeof value === "bigint" || cel.isCelUint(value)) return Number(typeof value === "bigint" ? value : value.value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (typeof value !== "object" || value === null) return value;
  const text = cel.isCelType(value) ? value.name : cel.run("string(value)", { value });
  if (cel.isCelError(text)) throw text;
  return text;
}

/** Gives the fault in place of an expression that cannot be used. */
export function compile(
  source: string,
  variables: readonly string[],
  read: Pick<Reader, "imported">,
): Expression | string {
  if (source.length > MAX_LENGTH) return `is longer than ${MAX_LENGTH.toLocaleString("en")} characters`;
  const cel = read.imported(loadLibrary);
  try {
    const root = cel.parse(source).expr;
    const [nodes, meter] = [nodesOf(root), new Meter(cel)];
    const bound = nodes.flatMap(({ exprKind: { case: form, value } }) =>
      form === "comprehensionExpr" ? [value.iterVar, value.accuVar] : [],
    );
    const names = new Set(
      nodes.flatMap((node) => nameOf(node) ?? []).filter((name) => !bound.includes(name) || variables.includes(name)),
    );
    const stray = [...names].find((name) => !variables.includes(name) && cel.isCelError(cel.run(name)));
    if (stray) return `names ${stray}, which is none of ${variables.join(", ")}`;
    addPayments(nodes, cel);
    const run = cel.plan(cel.celEnv({ funcs: meter.functions() }), call("@operand", root));
    const evaluate = (given: Record<string, unknown>): Outcome => {
      meter.left = MAX_COST;
      try {
        const result = run(given as Record<string, Cel.CelInput>);
        // An error may have been passed over, as in `costly || true`.
        meter.pay(0);
        return cel.isCelError(result) ? { error: result.message } : { value: toJson(result, cel) };
      } catch (error) {
        return { error: messageOf(error) };
      }
    };
    return { variables: names, evaluate };
  } catch (error) {
    return `is not valid CEL: ${messageOf(error).slice(0, 200)}`;
  }
}
