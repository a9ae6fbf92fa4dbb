import * as z from "zod";
import { defineResource, fields, withRules, type ObjectOf } from "../../runtime/index.js";
import { MESHWRIGHT_API } from "../api-group.js";

const keyIn = (kind: string): z.ZodObject<{ namespace: z.ZodString; name: z.ZodString; key: z.ZodString }> =>
  z
    .object({
      namespace: fields.namespaceName.describe(`The ${kind}'s namespace.`),
      name: fields.objectName.describe(`The ${kind}'s name.`),
      key: fields.dataKey.describe("The key that holds PEM certificates."),
    })
    .describe(`One key of a ${kind}.`);

const source = withRules(
  z.object({
    istioCA: z.object({}).optional().describe("The root in cacerts, or else istio-ca-secret, in the Istio namespace."),
    secret: keyIn("Secret").optional(),
    configMap: keyIn("ConfigMap").optional(),
    inline: z.string().max(262_144).optional().describe("PEM certificates."),
  }),
  {
    cel: "[has(self.istioCA), has(self.secret), has(self.configMap), has(self.inline)].exists_one(given, given)",
    holds: (value) => Object.values(value).filter((field) => field !== undefined).length === 1,
    message: "give exactly one of istioCA, secret, configMap and inline",
  },
);

const root = z.object({
  subject: z.string(),
  fingerprint: z.string().describe("SHA-256, in hex."),
  notAfter: z.string(),
  retainedUntil: z.string().optional().describe("Set for a root that has left the sources."),
  distributed: z.boolean().describe("Whether every selected namespace has it. Wait for this before switching signers."),
});

export const TrustBundle = defineResource({
  ...MESHWRIGHT_API,
  kind: "TrustBundle",
  plural: "trustbundles",
  shortNames: ["tb"],
  namespaced: false,
  description: "Keeps root certificates in every namespace. An empty spec does what Istio's namespace controller does.",
  spec: z.object({
    sources: z
      .array(source)
      .min(1)
      .max(100)
      .default([{ istioCA: {} }])
      .describe("Where the roots come from."),
    target: z
      .object({
        kind: z.enum(["ConfigMap", "Secret"]).default("ConfigMap").describe("The kind of each copy."),
        name: fields.objectName.default("istio-ca-root-cert").describe("The name of each copy."),
        key: fields.dataKey.default("root-cert.pem").describe("The key that holds the bundle."),
        labels: fields.labels.default({ "istio.io/config": "true" }).describe("The labels of each copy."),
      })
      .prefault({})
      .describe("The copy in each namespace."),
    namespaceSelectors: fields.labelSelectors
      .default([])
      .describe("Namespaces that match any of these; none means all."),
    excludeNamespaces: z
      .array(fields.namespaceName)
      .max(1024)
      .default(["kube-public", "kube-node-lease", "local-path-storage"])
      .describe("Namespaces that never get a copy."),
    retainPrevious: fields.duration.optional().describe("How long a root stays after it has left the sources."),
    distrust: z
      .array(
        z
          .string()
          .max(95)
          .regex(/^([0-9a-fA-F]{2}:?){32}$/, "must be a SHA-256 fingerprint in hex"),
      )
      .max(1024)
      .default([])
      .describe("SHA-256 fingerprints of roots to remove at once. Colons and case do not matter."),
    adopt: z.boolean().default(true).describe("Whether copies that already exist are taken over."),
    commonMetadata: fields.commonMetadata,
    deletionPolicy: fields.deletionPolicy.default("Keep"),
  }),
  status: {
    roots: z.array(root).describe("The certificates in the bundle."),
    namespaces: z
      .object({ selected: z.int(), inStep: z.int() })
      .describe("How many namespaces should have a copy, and how many have the right one."),
  },
  columns: [
    { name: "Selected", type: "integer", jsonPath: ".status.namespaces.selected" },
    { name: "In step", type: "integer", jsonPath: ".status.namespaces.inStep" },
    { name: "Target", type: "string", jsonPath: ".spec.target.name" },
  ],
});

export type TrustBundle = ObjectOf<typeof TrustBundle>;
export type TrustSource = TrustBundle["spec"]["sources"][number];
