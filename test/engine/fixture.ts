import * as z from "zod";
import {
  ConfigMap,
  defineController,
  defineKind,
  defineResource,
  fields,
  output,
  refTo,
  Secret,
} from "../../src/runtime/index.js";

const group = { group: "test.example", version: "v1", namespaced: true };

/** A Route must never exist without its Guard. */
export const Guard = defineKind({
  ...group,
  kind: "Guard",
  plural: "guards",
  ownership: "whole",
  significantMetadata: ["dry-run"],
});
export const Route = defineKind({ ...group, kind: "Route", plural: "routes", ownership: "whole" });
const Deployment = defineKind({
  group: "apps",
  version: "v1",
  kind: "Deployment",
  plural: "deployments",
  namespaced: true,
});
const Signal = defineKind({ ...group, kind: "Signal", plural: "signals", fields: ["spec.on"] });

export const App = defineResource({
  ...group,
  kind: "App",
  plural: "apps",
  description: "Exercises the engine.",
  spec: z.object({
    /** The Guard's name. With one, there is a Route too. */
    guard: z.string().optional(),
    rule: z.string().default("allow"),
    /** Wants them only while a Signal with the label on=yes exists. */
    signalled: z.boolean().default(false),
    /** The content of the ConfigMap `common`. */
    common: z.string().optional(),
    /** Copies this Secret. */
    copy: z.string().optional(),
    image: z.string().optional(),
    tier: z.string().default("web"),
    adopt: z.boolean().default(false),
    crash: z.boolean().default(false),
    /** Keeps the ConfigMap `solo` by name, and wants nothing. */
    hold: z.boolean().default(false),
    solo: z.string().optional(),
    revokes: z.boolean().default(false),
    commonMetadata: fields.commonMetadata,
    deletionPolicy: fields.deletionPolicy.default("Delete"),
  }),
});

export const apps = defineController({
  name: "apps",
  for: App,
  reads: [Signal, Secret],
  writes: [Guard, Route, ConfigMap, Secret, Deployment],
  derive({ parent: { metadata, spec }, read }) {
    const { namespace, name } = metadata;
    const { adopt } = spec;
    if (spec.crash) throw new Error("asked to crash");
    if (spec.signalled && read.list(Signal, { namespace, selector: { matchLabels: { on: "yes" } } }).length === 0)
      return {};
    if (spec.hold) return { keep: [refTo(ConfigMap, { namespace, name: "solo" })] };
    const objects = [];
    if (spec.solo) {
      objects.push(
        output(
          ConfigMap,
          { metadata: { namespace, name: "solo" }, data: { value: spec.solo } },
          { revokes: spec.revokes },
        ),
      );
    }
    if (spec.guard) {
      const guard = output(Guard, { metadata: { namespace, name: spec.guard }, spec: { rule: spec.rule } }, { adopt });
      objects.push(
        output(Route, { metadata: { namespace, name }, spec: { guard: spec.guard } }, { needs: [guard], adopt }),
        guard,
      );
    }
    if (spec.common) {
      objects.push(
        output(
          ConfigMap,
          { metadata: { namespace, name: "common" }, data: { value: spec.common } },
          { shared: true, adopt },
        ),
      );
    }
    const source = spec.copy && read.get(Secret, { namespace, name: spec.copy });
    if (source) objects.push(output(Secret, { metadata: { namespace, name: `${name}-copy` }, data: source.data }));
    if (spec.image) {
      const labels = { tier: spec.tier };
      // The server stores this quantity as 500m.
      const containers = [{ name: "app", image: spec.image, resources: { limits: { cpu: "0.5" } } }];
      const template = { metadata: { labels }, spec: { containers } };
      objects.push(
        output(Deployment, { metadata: { namespace, name }, spec: { selector: { matchLabels: labels }, template } }),
      );
    }
    return { objects };
  },
});

export const manifest = (kind: string, namespace: string, name: string, spec: object = {}, metadata: object = {}) => ({
  apiVersion: "test.example/v1",
  kind,
  metadata: { namespace, name, ...metadata },
  spec,
});

export const app = (namespace: string, name: string, spec: object) => manifest("App", namespace, name, spec);

/** The accepted writes, as in `POST guards` and `DELETE routes/web`. */
export const steps = (proxy) =>
  proxy.objectWrites
    .filter(({ status }) => status < 300)
    .map(({ method, path }) => `${method} ${path.replace(/\?.*/, "").replace(/.*namespaces\/[^/]+\//, "")}`);
