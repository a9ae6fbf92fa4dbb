// What people are told of a hold.
import { qualifiedPlural, timestamp } from "../kube/objects.js";
import { APPROVE } from "./api/mark.js";
import { someOf, type Problem } from "./api/problem.js";
import type { HoldView } from "./view.js";

function approvalCommand({ kind, ref, token, isParentGone, operator }: HoldView): string {
  const subject = `${ref.name}${ref.namespace ? ` -n ${ref.namespace}` : ""}`;
  return isParentGone
    ? `${operator} approve ${kind.kind.toLowerCase()}/${subject} --token ${token}`
    : `kubectl annotate --overwrite ${qualifiedPlural(kind)}/${subject} ${APPROVE}=${token}`;
}

export function holdProblem(hold: HoldView): Problem {
  const { deletions, takeovers, volumes, until, isParentGone } = hold;
  const counted = (count: number, noun: string): string[] =>
    count > 0 ? [`${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`] : [];
  const what = [...counted(deletions, "deletion"), ...counted(takeovers, "takeover")].join(" and ");
  const notes = [
    ...(takeovers > 0 ? ["A takeover replaces what a deleted parent has kept"] : []),
    ...(Number.isFinite(until)
      ? [`Unless undone, they go ahead at ${timestamp(until)}${volumes > 0 ? ", except volumes" : ""}`]
      : []),
  ];
  return {
    severity: "Error",
    reason: deletions > 0 ? "DeletionsHeld" : "TakeoverHeld",
    object: hold.ref,
    message: [
      `${what} ${deletions + takeovers === 1 ? "is" : "are"} held: ${someOf(hold.names, deletions + takeovers)}`,
      ...notes,
    ].join(". "),
    remedy: `If that is a mistake, ${isParentGone ? "apply the parent again" : "undo it"}. To go ahead: ${approvalCommand(hold)}`,
  };
}
