import { expect } from "vitest";
import { parseCertificates } from "../../src/controllers/certificates/pem.js";
import type { BrakeSettings } from "../../src/runtime/api/holds.js";
import { equal, nameKey } from "../../src/runtime/index.js";
import type { TestCluster } from "../support/cluster.js";
import { isOutput, keyOf, outputsIn } from "../support/examples.js";
import type { Exchange } from "../support/fault-proxy.js";
import { unguardedUrls } from "../support/istio/index.js";
import { asRendered, render } from "../support/manifests.js";
import { Losses } from "./losses.js";
import { FOREIGN, worldOf, type Dials } from "./world.js";

const INPUT_KINDS = (
  "Pod Namespace Secret ConfigMap Service Deployment TrustBundle InferenceMTLS InferenceService PeerAuthentication " +
  "GatewayProfile Exposure Gateway GatewayClass WebhookIngress EventSource BindingPolicy ManagedCluster"
).split(" ");
const ROUTING = [
  "networking.istio.io/v1/virtualservices",
  "networking.istio.io/v1/gateways",
  "security.istio.io/v1/authorizationpolicies",
  "networking.istio.io/v1alpha3/envoyfilters",
  "gateway.networking.k8s.io/v1/httproutes",
  "gateway.networking.k8s.io/v1/tlsroutes",
];
const typeOf = ({ apiVersion, kind }) => (apiVersion.startsWith("gateway.") ? `${kind}.gateway` : kind);

const ORDERS = "/shop/orders/*";
const appliesToOrders = ({ paths, notPaths }) =>
  paths ? paths.includes(ORDERS) : !notPaths.some((path) => ORDERS.startsWith(path.replace(/\*$/, "")));

/** Routes of Gateway API to the EventSource, where no policy of their Gateway limits the path or closes it. */
function unguardedApiRoutes(objects) {
  const isGuardedBy = (route) => (policy) =>
    policy.kind === "AuthorizationPolicy" &&
    policy.spec.targetRefs?.[0].name === JSON.parse(route.metadata.annotations["meshwright.dev/placement"]).parent &&
    policy.spec.rules.some(({ to }) =>
      to?.some(({ operation }) => operation.hosts?.includes(route.spec.hostnames[0]) && appliesToOrders(operation)),
    );
  return objects.filter(
    (route) =>
      route.kind === "HTTPRoute" &&
      JSON.stringify(route.spec).includes("/shop/orders") &&
      !objects.some(isGuardedBy(route)),
  );
}

/** Without the version that the server prefers, and without what depends on history: which sharer a mark names, and the version at which a Binding's entry last changed. */
function comparable(object) {
  const { metadata, ...rest } = asRendered(object);
  return JSON.parse(
    JSON.stringify({
      ...rest,
      apiVersion: rest.apiVersion.replace(/v1(beta1|alpha\d)$/, "v1"),
      metadata: { ...metadata, annotations: undefined },
    }),
    (key, value) => (key === "resourceVersion" ? undefined : value),
  );
}

/** Sets a cluster's inputs, and judges every write that the operator makes to it. */
export class Referee {
  readonly violations: string[] = [];
  snapshots = 0;
  readonly losses: Losses;
  private applied = new Map<string, object>();
  private readonly everApplied = new Map<string, object>();
  private readonly roots = new Map<string, string[]>();

  constructor(private readonly cluster: TestCluster) {
    this.losses = new Losses(cluster);
  }

  /** Applies what differs, and deletes what has gone. `afresh` applies everything. */
  async set(dials: Dials, afresh = false) {
    this.losses.edited(dials);
    const world = new Map([...FOREIGN, ...worldOf(dials)].map((object) => [keyOf(object), object]));
    await this.cluster.apply(
      [...world].flatMap(([key, object]) => (afresh || !equal(object, this.applied.get(key)) ? object : [])),
    );
    for (const [key, object] of this.applied)
      if (!world.has(key)) await this.cluster.delete(typeOf(object), nameKey(object.metadata));
    this.applied = world;
    for (const [key, object] of world) this.everApplied.set(key, object);
  }

  /** After a restore: applies everything again, and removes the inputs that came back. */
  async rewound(dials: Dials) {
    this.roots.clear();
    for (const [key, object] of this.everApplied) {
      if (await this.cluster.get(typeOf(object), nameKey(object.metadata))) this.applied.set(key, object);
      else this.applied.delete(key);
    }
    await this.set(dials, true);
  }

  /** For `FaultProxy.onWrite`: the operator has yet to hear the answer, so it cannot cover its tracks. */
  readonly judge = async (exchange: Exchange) => {
    const { method, path, body, status } = exchange;
    const [, namespace, plural, name = ""] = /\/namespaces\/([^/]+)\/([^/?]+)(?:\/([^/?]+))?/.exec(path) ?? [];
    if (status! >= 300 || path.includes("/status")) return;
    await this.losses.observe(exchange);
    const isInput = [...this.applied.values()].some(
      ({ kind, metadata }) =>
        metadata.namespace === namespace &&
        metadata.name === name &&
        plural.startsWith(kind.toLowerCase().slice(0, -1)),
    );
    if (isInput) this.violations.push(`a foreign object was changed: ${method} ${path}`);
    if (name === "istio-ca-root-cert" && namespace !== "flex") this.judgeCopy(namespace, body);
    if (ROUTING.some((resource) => resource.endsWith(`/${plural}`))) await this.judgeRoutes(`${method} ${path}`);
  };

  /** Once quiet, the cluster holds what `render` makes of its inputs and saved state. */
  async expectRendered(brake?: BrakeSettings) {
    const hasParents = this.cluster.crds.some(({ metadata }) => metadata.name === "gateways.gateway.networking.k8s.io");
    const inputs = (
      await Promise.all(
        [...INPUT_KINDS, ...(hasParents ? ["Gateway.gateway"] : [])].map((kind) => this.cluster.list(kind)),
      )
    )
      .flat()
      .filter((object) => !isOutput(object));
    const byKey = (objects) => Object.fromEntries(objects.map((object) => [keyOf(object), comparable(object)]));
    expect(byKey(Object.values(await outputsIn(this.cluster)))).toEqual(
      byKey((await render(inputs, { brake })).objects),
    );
  }

  /** Roots are retained for longer than any run, so a copy may only ever gain them. */
  private judgeCopy(namespace: string, body: string) {
    const held =
      parseCertificates(JSON.parse(body).data?.["root-cert.pem"] ?? "").certificates?.map(
        ({ fingerprint }) => fingerprint,
      ) ?? [];
    const lost = held.length === 0 || this.roots.get(namespace)?.some((fingerprint) => !held.includes(fingerprint));
    if (lost) this.violations.push(`a root has gone from ${namespace}`);
    this.roots.set(namespace, held);
  }

  private async judgeRoutes(write: string) {
    const { client } = this.cluster;
    try {
      // All at one revision of etcd, since other writes go on meanwhile.
      const first = await client.call("GET", `/apis/${ROUTING[0]}`);
      const query = { resourceVersion: first.metadata.resourceVersion, resourceVersionMatch: "Exact" };
      const others = await Promise.all(
        ROUTING.slice(1).map((resource) => client.call("GET", `/apis/${resource}`, { query })),
      );
      const objects = [first, ...others].flatMap(({ items }) => items);
      const open = unguardedUrls(objects).filter((url) => JSON.stringify(url).includes("/shop/orders"));
      if (open.length + unguardedApiRoutes(objects).length > 0)
        this.violations.push(`a route lacks its policy after ${write}`);
      this.snapshots++;
    } catch (error) {
      // The server or a CRD is down just now.
      if (!("code" in error || "unsent" in error)) this.violations.push(String(error));
    }
  }
}
