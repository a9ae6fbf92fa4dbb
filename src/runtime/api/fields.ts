import * as z from "zod";
import { isLabelKey } from "../../kube/selectors.js";
import { withRules } from "./resource.js";

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const SEGMENT = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const QUALIFIED = `^(${LABEL}([.]${LABEL})*/)?${SEGMENT}$`;

const matching = (pattern: string, maxLength: number, expected: string): z.ZodString =>
  z.string().max(maxLength).regex(new RegExp(pattern), `must be ${expected}`);

const qualifiedKeys = (value: z.ZodString): z.ZodRecord<z.ZodString, z.ZodString> =>
  withRules(
    z
      .record(z.string(), value)
      .refine((map) => Object.keys(map).length <= 64, "must have at most 64 entries")
      .meta({ maxProperties: 64 }),
    {
      cel: `self.all(key, key.matches('${QUALIFIED}'))`,
      holds: (map) => Object.keys(map).every(isLabelKey),
      message: "keys must be qualified names, such as example.org/team",
    },
  );

const labelValue = matching(`^(${SEGMENT})?$`, 63, "a label value: letters, digits, and - _ . inside");
const labels = qualifiedKeys(labelValue);

const requirement = withRules(
  z.object({
    key: matching(QUALIFIED, 317, "a label key"),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: z.array(labelValue).max(256).optional(),
  }),
  {
    cel: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    holds: ({ operator, values = [] }) => operator.endsWith("In") === values.length > 0,
    message: "In and NotIn need values; Exists and DoesNotExist take none",
  },
);

const labelSelector = z.object({
  // The server's cost limit leaves no room for a rule on keys inside a list. A key that is no label matches nothing.
  matchLabels: z.record(z.string(), labelValue).optional().describe("Labels that must all be present."),
  matchExpressions: z.array(requirement).max(64).optional().describe("Requirements that must all hold."),
});

/** Schemas for fields that many resources have. The engine acts on `spec.commonMetadata` and `spec.deletionPolicy`. */
export const fields = {
  namespaceName: matching(`^${LABEL}$`, 63, "a namespace name: lower-case letters, digits, and - inside"),
  objectName: matching(`^${LABEL}([.]${LABEL})*$`, 253, "an object name: lower-case letters, digits, and - . inside"),
  dataKey: matching("^([-_a-zA-Z0-9]|[.][-_a-zA-Z0-9])[-._a-zA-Z0-9]*$", 253, "a key: letters, digits and - _ ."),
  port: z.int().min(1).max(65535),
  duration: matching("^([0-9]+([.][0-9]+)?(h|m|s|ms))+$", 32, "a duration, such as 72h, 1h30m or 90s"),
  labels,
  labelSelector,
  labelSelectors: z.array(labelSelector).max(64),
  commonMetadata: z
    .object({
      labels: labels.optional().describe("Labels to add."),
      annotations: qualifiedKeys(z.string().max(65536)).optional().describe("Annotations to add."),
    })
    .optional()
    .describe("Labels and annotations for the objects that are written."),
  deletionPolicy: z.enum(["Delete", "Keep"]).describe("What happens to the written objects when this is deleted."),
};

const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** The milliseconds in a value that passed `fields.duration`. */
export function durationMs(duration: string): number {
  const terms = [...duration.matchAll(/([\d.]+)(ms|h|m|s)/g)];
  return terms.reduce((total, [, amount, unit = ""]) => total + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
