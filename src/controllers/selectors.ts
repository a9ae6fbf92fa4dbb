import type { Kind, LabelSelector, Problem, Reader } from "../runtime/index.js";

export const NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name";

export const selectsNothing = (message: string, remedy = "Check it for a typo."): Problem => ({
  severity: "Warning",
  reason: "SelectsNothing",
  message,
  remedy,
});

export interface Unmatched {
  problems: Problem[];
  /** There are selectors, and none of them matches, or some of them do not. */
  selectsNothing: boolean | "in part";
}

/** Warns of each selector in the list at `path` that matches no object. `narrow` adds what else an object must pass. */
export function unmatchedSelectors(
  kind: Kind,
  path: string,
  selectors: readonly LabelSelector[],
  read: Reader,
  narrow = (selector: LabelSelector): LabelSelector => selector,
): Unmatched {
  // Files that hold none of the kind say nothing about it. A read that fails is reported by those that need it.
  const isMatched = (selector: LabelSelector): boolean => {
    const { value, problem } = read.attempt(
      () => read.any(kind, narrow(selector)) || (read.fromFiles && !read.any(kind)),
    );
    return problem !== undefined || value;
  };
  const problems = selectors.flatMap((selector, position) =>
    isMatched(selector)
      ? []
      : selectsNothing(`${path}[${position}], ${JSON.stringify(selector).slice(0, 300)}, matches no ${kind.kind}`),
  );
  if (problems.length === 0) return { problems, selectsNothing: false };
  return { problems, selectsNothing: problems.length === selectors.length || "in part" };
}
