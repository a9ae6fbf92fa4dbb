// What a CEL expression reads of an object. An agent returns single values, so a ManifestWork must name each of them.
import { childrenOf, type Expr } from "../returns/cel.js";
import { ANY_CONDITION, conditionPath, fieldPath, fitsPath } from "./paths.js";

export interface Reads {
  paths: string[];
  /** The types of the conditions that it picks out. */
  conditions: string[];
}

const SECTIONS = ["metadata", "spec", "status"];

function textOf(expr: Expr | undefined): string | undefined {
  const constant = expr?.exprKind.case === "constExpr" ? expr.exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}

function argumentsOf(expr: Expr | undefined, operator: string): Expr[] {
  const kind = expr?.exprKind;
  return kind?.case === "callExpr" && kind.value.function === operator ? kind.value.args : [];
}

/** The two parts of `a.b` or `a["b"]`. */
function selectionIn(expr: Expr): { operand: Expr; key: string } | undefined {
  const { case: form, value } = expr.exprKind;
  const [indexed, index] = argumentsOf(expr, "_[_]");
  const operand = form === "selectExpr" ? value.operand : indexed;
  const key = form === "selectExpr" ? value.field : textOf(index);
  return operand && key !== undefined && fitsPath(key) ? { operand, key } : undefined;
}

/** A variable, and the keys that are selected from it. */
function chainOf(expr: Expr | undefined): string[] | undefined {
  if (expr?.exprKind.case === "identExpr") return [expr.exprKind.value.name];
  const selection = expr && selectionIn(expr);
  if (!selection) return undefined;
  const chain = chainOf(selection.operand);
  return chain && [...chain, selection.key];
}

const isConditions = (expr: Expr | undefined): boolean => chainOf(expr)?.join(" ") === "status conditions";

/** The type in a test such as `item.type == "Ready"`, alone or among others that are joined to it. */
function typeTested(test: Expr | undefined, item: string, comparison: string, joiner: string): string | undefined {
  const sides = argumentsOf(test, comparison);
  if (sides.some((side) => chainOf(side)?.join(" ") === `${item} type`)) return sides.map(textOf).find(Boolean);
  return argumentsOf(test, joiner)
    .map((part) => typeTested(part, item, comparison, joiner))
    .find(Boolean);
}

/** The one type of condition that a macro over `status.conditions` cares for, and the test that it applies. */
function pickedCondition({ exprKind: { case: form, value } }: Expr): { type: string; test: Expr } | undefined {
  if (form !== "comprehensionExpr" || !isConditions(value.iterRange) || !value.loopStep) return undefined;
  const { loopStep, iterVar } = value;
  // The parser writes exists as `found || test`, filter and exists_one as `test ? … : …`, and all as `holds && test`.
  const picks = argumentsOf(loopStep, "_||_")[1] ?? argumentsOf(loopStep, "_?_:_")[0];
  const passesOver = argumentsOf(loopStep, "_&&_")[1];
  const type = typeTested(picks, iterVar, "_==_", "_&&_") ?? typeTested(passesOver, iterVar, "_!=_", "_||_");
  return type && fitsPath(type) ? { type, test: loopStep } : undefined;
}

export function readsOf(root: Expr): Reads {
  const paths = new Set<string>();
  const conditions = new Set<string>();
  /** Any key that is selected from something other than the object may be a condition's. */
  const fields = new Set(["status", "observedGeneration"]);

  function visit(expr: Expr): void {
    const { case: form, value } = expr.exprKind;
    const chain = chainOf(expr);
    const picked = pickedCondition(expr);
    if (picked) {
      paths.add(ANY_CONDITION);
      conditions.add(picked.type);
      visit(picked.test);
    } else if (form === "selectExpr" && value.testOnly && isConditions(expr)) {
      paths.add(ANY_CONDITION);
    } else if (chain && SECTIONS.includes(chain[0] ?? "")) {
      paths.add(fieldPath(chain));
    } else {
      const key = selectionIn(expr)?.key;
      if (key && key !== "type") fields.add(key);
      childrenOf(expr).forEach(visit);
    }
  }
  visit(root);

  for (const type of conditions) for (const field of fields) paths.add(conditionPath(type, field));
  return { paths: [...paths], conditions: [...conditions] };
}
