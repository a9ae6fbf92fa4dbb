// Rules about how a spec may change. The API server enforces them, and previews must know them too.
import type * as z from "zod";

export interface TransitionRule<T> {
  /** The dotted path of the field that the rule keeps from being dropped. Files may not give it as null, since kubectl drops that. */
  field: string;
  /** The rule in CEL, over `self` and `oldSelf`. */
  cel: string;
  /** The same rule, for `diff`. */
  holds(self: T, oldSelf: T): boolean;
  message: string;
}

const VALIDATIONS = "x-kubernetes-validations";
const rulesBySpec = new WeakMap<z.ZodType, TransitionRule<unknown>[]>();

/** Adds rules for updates to the whole of a resource's `spec`. Apply it last, around `withRules`. */
export function withTransitionRules<Spec extends z.ZodType>(
  spec: Spec,
  ...rules: TransitionRule<z.output<Spec>>[]
): Spec {
  const earlier = (spec.meta()?.[VALIDATIONS] ?? []) as object[];
  const added = rules.map(({ cel, message }) => ({ rule: cel, message }));
  const result = spec.meta({ ...spec.meta(), [VALIDATIONS]: [...earlier, ...added] });
  rulesBySpec.set(result, rules);
  return result;
}

export const transitionRulesOf = (spec: z.ZodType | undefined): TransitionRule<unknown>[] =>
  (spec && rulesBySpec.get(spec)) ?? [];

/** The rules by which the API server would refuse `given` in place of `stored`. */
export function brokenTransitions(spec: z.ZodType, given: unknown, stored: unknown): TransitionRule<unknown>[] {
  const self = spec.safeParse(given);
  const oldSelf = spec.safeParse(stored);
  if (!self.success || !oldSelf.success) return [];
  return transitionRulesOf(spec).filter((rule) => !rule.holds(self.data, oldSelf.data));
}
