import type { Labels } from "./objects.js";

export interface LabelRequirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: LabelRequirement[];
}

/** The server gives every Namespace this label. */
export const NAME_LABEL = "kubernetes.io/metadata.name";

const valueOf = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;

function meets({ key, operator, values = [] }: LabelRequirement, labels: Labels): boolean {
  const value = valueOf(labels, key);
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    default:
      return false;
  }
}

/** Whether labels meet every term of a selector. The empty selector matches all. */
export function matchesSelector(selector: LabelSelector, labels: Labels = {}): boolean {
  for (const key in selector.matchLabels) if (valueOf(labels, key) !== selector.matchLabels[key]) return false;
  return selector.matchExpressions?.every((requirement) => meets(requirement, labels)) ?? true;
}

const SEGMENT = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

const isLabelValue = (value: string): boolean => value === "" || SEGMENT.test(value);

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  return SEGMENT.test(key.slice(slash + 1)) && (slash < 0 || (slash <= 253 && PREFIX.test(key.slice(0, slash))));
}

function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): LabelRequirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...equalities, ...matchExpressions];
}

/** Whether the API server would accept this selector. */
export function isValidSelector(selector: LabelSelector): boolean {
  return requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const operators = values.length > 0 ? ["In", "NotIn"] : ["Exists", "DoesNotExist"];
    return operators.includes(operator) && isLabelKey(key) && values.every(isLabelValue);
  });
}

/** The selector in query syntax. Invalid text is refused, since a comma in it would add a term. */
export function selectorText(selector: LabelSelector): string {
  if (!isValidSelector(selector)) throw new Error(`${JSON.stringify(selector)} is not a valid label selector`);
  return requirementsOf(selector)
    .map(({ key, operator, values = [] }) => {
      if (operator === "Exists") return key;
      if (operator === "DoesNotExist") return `!${key}`;
      if (operator === "In" && values.length === 1) return `${key}=${values.join()}`;
      return `${key} ${operator.toLowerCase()} (${values.join()})`;
    })
    .join();
}
