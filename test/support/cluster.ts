import { existsSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { meshwright } from "../../src/cli/meshwright.js";
import { groupsNamed } from "../../src/cli/product.js";
import { readCrds, sandboxCrds } from "../../src/cli/sandbox-setup.js";
import { Client, pathOf } from "../../src/kube/client.js";
import { Discoverer } from "../../src/kube/discovery.js";
import { hasCode } from "../../src/kube/errors.js";
import type { Connection } from "../../src/kube/kubeconfig.js";
import { digest, Namespace, parseNameKey, type AnyObject, type Controller } from "../../src/runtime/index.js";
import { rbacObjects } from "../../src/runtime/rbac.js";
import { ControlPlane, kubeconfigText, type ControlPlaneOptions } from "../../src/sandbox/control-plane.js";
import { Installer } from "../../src/sandbox/install.js";
import { ROOT } from "./command.js";
import { BOOKKEEPING, FaultProxy } from "./fault-proxy.js";
import { parentGateway } from "./gateways.js";
import { chosenControllers, namespace, objectsIn, type Choice, type Input } from "./manifests.js";
import { eventually, TestOperator, type OperatorChoice } from "./operator.js";

export const REAL_CRDS = process.env.MESHWRIGHT_TEST_CRDS ?? path.join(ROOT, "../shared/crds");
const SYSTEM_NAMESPACES = /^(default|kube-.*)$/;
const SCRATCH_KINDS = [
  "ConfigMap",
  "Secret",
  "Service",
  "Deployment",
  "StatefulSet",
  "Job",
  "Pod",
  "Ingress",
  "Event",
  "Lease",
];

export type ClusterOptions = ControlPlaneOptions &
  Choice & { /** Default: true. */ crds?: boolean; /** Adds that API's Gateway. */ gatewayApi?: boolean };

/** A real control plane, with an administrator's helpers. Kinds are named as in `Gateway`, which is Istio's, or `Gateway.gateway`, and objects as in `ns/name`. */
export class TestCluster {
  plane!: ControlPlane;
  client!: Client;
  /** The CRDs that the chosen controllers use: the other projects' real ones where those are at hand. */
  crds: AnyObject[] = [];
  private installer!: Installer;
  private discoverer!: Discoverer;
  private readonly operators: TestOperator[] = [];
  private readonly proxies: FaultProxy[] = [];
  private serial = 0;

  constructor(private readonly options: ClusterOptions = {}) {}

  async start() {
    const { controllers, crds = true, gatewayApi } = this.options;
    // With one client there is nothing to queue fairly, and that takes a sixth of the server's time.
    const apiServerFlags = ["--enable-priority-and-fairness=false", ...(this.options.apiServerFlags ?? [])];
    const options = { controllerManager: false, etcdOnLoopback: true, ...this.options, apiServerFlags };
    this.plane = await ControlPlane.start(options);
    this.client = new Client(this.plane.connection, { userAgent: "test" });
    this.installer = new Installer(this.client);
    this.discoverer = new Discoverer(this.client);
    const groups = Array.isArray(controllers)
      ? [{ name: "test", controllers: () => controllers }]
      : groupsNamed(meshwright, controllers ?? meshwright.groups.map(({ name }) => name).join());
    const needed = sandboxCrds(groups, chosenControllers(this.options), [], gatewayApi ? [parentGateway()] : []);
    const places = [REAL_CRDS, ...(gatewayApi ? [path.join(REAL_CRDS, "../more-crds/gateway-api.yaml")] : [])];
    const real = (
      await Promise.all(
        places.filter((place) => needed.length > 0 && existsSync(place)).map((place) => readCrds(place)),
      )
    ).flat();
    this.crds = needed.map((crd) => real.find(({ metadata }) => metadata.name === crd.metadata.name) ?? crd);
    if (crds) await this.apply(this.crds);
    return this;
  }

  async stop() {
    await this.stopOperators();
    this.client?.close();
    await this.plane?.stop();
  }

  /** A server-side apply by the field manager `kubectl`. Namespaces that are only mentioned are created. */
  async apply(...input: Input[]) {
    const typeless = await this.installer.apply(objectsIn(input));
    expect(typeless.map(({ kind }) => kind)).toEqual([]);
  }

  /** Creates a namespace with a name that no other test uses. */
  async namespace(prefix: string, labels?: Record<string, string>) {
    const name = `${prefix}-${++this.serial}`;
    await this.apply(namespace(name, labels));
    return name;
  }

  async get(kind: string, key: string) {
    return this.client.get(await this.resource(kind), parseNameKey(key));
  }

  async list(kind: string, namespace?: string) {
    return (await this.client.list(await this.resource(kind), { namespace })).items;
  }

  /** The ConfigMaps in the operator's namespace, but for those that only show how a parent went. */
  async savedStates() {
    return (await this.list("ConfigMap", "default")).filter(({ metadata }) => !BOOKKEEPING.test(metadata.name));
  }

  /** A merge patch, or a JSON Patch if `patch` is a list, by the field manager `test`. */
  async patch(kind: string, key: string, patch: object, subresource?: string) {
    return this.client.patch(await this.resource(kind), parseNameKey(key), patch, { subresource });
  }

  async delete(kind: string, key: string) {
    await this.client.delete(await this.resource(kind), parseNameKey(key));
  }

  /** Waits for an object, and for it to match `expected` if that is given. */
  until(kind: string, key: string, expected: object = {}) {
    return eventually(async () => {
      const object = await this.get(kind, key);
      expect(object, `${kind} ${key}`).toBeDefined();
      expect(object, `${kind} ${key}`).toMatchObject(expected);
      return object!;
    });
  }

  untilProblem(kind: string, key: string, problem: object) {
    return this.until(kind, key, { status: { problems: expect.arrayContaining([expect.objectContaining(problem)]) } });
  }

  untilGone(kind: string, key: string) {
    return eventually(async () => expect(await this.get(kind, key), `${kind} ${key}`).toBeUndefined());
  }

  /** Waits until a parent's Ready condition, for its latest generation, has this reason. Returns its status. */
  untilReason(kind: string, key: string, reason = "InStep") {
    return eventually(async () => {
      const { status, metadata } = (await this.get(kind, key))!;
      const ready = status?.conditions?.find(({ type }) => type === "Ready");
      expect(ready?.reason, ready?.message).toBe(reason);
      expect(status.observedGeneration).toBe(metadata.generation);
      return status;
    });
  }

  /** An Event that the former test's operator sent as it stopped can land after the reset. A namespace leaves that out. */
  async events(kind: string, name: string, namespace?: string) {
    return (await this.list("Event", namespace)).filter(
      ({ involvedObject: about }) => about.kind === kind && about.name === name,
    );
  }

  async proxy(maxConcurrentStreams?: number) {
    const proxy = await FaultProxy.start(this.plane, maxConcurrentStreams);
    this.proxies.push(proxy);
    return proxy;
  }

  /** A ServiceAccount's token. */
  async token(key: string) {
    const tokenPath = `${pathOf(await this.resource("ServiceAccount"), parseNameKey(key))}/token`;
    const { status } = await this.client.call("POST", tokenPath, { body: { spec: { expirationSeconds: 36_000 } } });
    return status.token as string;
  }

  /** The token of an account that has the RBAC generated for these controllers, and nothing more. */
  async tokenFor(controllers: Controller[]) {
    const name = `operator-${digest(rbacObjects(controllers, "", ""))}`;
    const objects = rbacObjects(controllers, name, "default");
    // What the chart grants only behind a switch.
    const byHand = controllers.flatMap(({ writes = [] }) => writes).filter(({ howToPermit }) => howToPermit);
    objects
      .find(({ kind }) => kind === "ClusterRole")!
      .rules.push(
        ...byHand.map(({ group, plural }) => ({
          apiGroups: [group],
          resources: [plural],
          verbs: ["create", "patch", "delete"],
        })),
      );
    await this.apply(objects);
    const token = await this.token(`default/${name}`);
    // The authorizer learns of roles a moment later, and in order.
    const probe = new Client({ ...this.plane.connection, user: { token } });
    const reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    const rights = [
      { verb: "create", resource: "events" },
      { verb: "get", group: "coordination.k8s.io", resource: "leases", namespace: "default" },
    ];
    await eventually(async () => {
      for (const resourceAttributes of rights) {
        expect(await probe.call("POST", reviews, { body: { spec: { resourceAttributes } } })).toMatchObject({
          status: { allowed: true },
        });
      }
    }).finally(() => probe.close());
    return token;
  }

  /** Writes a kubeconfig for the built command, and returns its path. */
  kubeconfigFor(connection: Connection) {
    const file = this.plane.workspace.file(`kubeconfig-${++this.serial}`);
    writeFileSync(file, kubeconfigText(connection));
    return file;
  }

  /** Starts the operator behind a fault proxy, under its generated RBAC. Pass a `proxy` to have faults from the start. */
  async operator({ proxy: given, ...options }: OperatorChoice & { proxy?: FaultProxy } = {}) {
    const { controllers, flags, instance } = this.options;
    const choice = { controllers, flags, instance, ...options };
    const proxy = given ?? (await this.proxy());
    const connection = proxy.connection({ token: await this.tokenFor(chosenControllers(choice)) });
    const running = new TestOperator(proxy, connection, this.client, choice);
    this.operators.push(running);
    await running.operator.start();
    return running;
  }

  /** Leaves the cluster as it was after `start`, but for RBAC. */
  async reset() {
    await this.stopOperators();
    const { resources } = await this.discoverer.discover();
    const missing = this.crds.filter(
      ({ spec }) => !resources.some((r) => r.group === spec.group && r.kind === spec.names.kind),
    );
    if (this.options.crds !== false) await this.apply(missing);
    const isCustom = ({ group }) => group.startsWith("gateway.") || (group.includes(".") && !group.endsWith("k8s.io"));
    const scratch = resources.filter(
      (r) => isCustom(r) || (SCRATCH_KINDS.includes(r.kind) && r.group !== "events.k8s.io"),
    );
    const tolerate = (error: unknown) => expect(hasCode(error, 404, 409), String(error)).toBe(true);
    const clear = async (resource) => {
      for (const { metadata } of (await this.client.list(resource, { metadataOnly: true })).items) {
        const isSystem =
          SYSTEM_NAMESPACES.test(metadata.namespace ?? "") && /^(kube|extension-|apiserver-)/.test(metadata.name);
        if (isSystem) continue;
        if (metadata.finalizers)
          await this.client.patch(resource, metadata, { metadata: { finalizers: null } }).catch(tolerate);
        await this.client.delete(resource, { namespace: metadata.namespace, name: metadata.name }).catch(tolerate);
      }
    };
    await Promise.all(scratch.map((resource) => clear(resource).catch(tolerate)));
    // Namespaces with fixed names stay, since the server takes a moment to forget that one was terminating.
    for (const { metadata } of await this.list("Namespace")) {
      if (/-\d+$/.test(metadata.name)) await this.removeNamespace(metadata.name).catch(tolerate);
    }
  }

  /** Does the namespace controller's last step too, since most tests run without one. */
  async removeNamespace(name: string) {
    const object = await this.client.delete(Namespace, { name });
    await this.client.call("PUT", `${pathOf(Namespace, { name })}/finalize`, { body: { ...object, spec: {} } });
  }

  private async stopOperators() {
    for (const proxy of this.proxies) proxy.heal();
    await Promise.all(this.operators.splice(0).map((operator) => operator.stop()));
    for (const proxy of this.proxies.splice(0)) proxy.close();
  }

  private known: Awaited<ReturnType<Discoverer["discover"]>>["resources"] = [];

  private async resource(kind: string) {
    const [name, ...group] = (kind === "Gateway" ? "Gateway.networking.istio.io" : kind).split(".");
    const find = () =>
      this.known.find((r) => r.kind === name && r.group !== "events.k8s.io" && r.group.startsWith(group.join(".")));
    if (!find()) this.known = (await this.discoverer.discover()).resources;
    expect(find(), `the cluster serves ${kind}`).toBeDefined();
    return find()!;
  }
}

/** One control plane for the whole file, emptied after each test. */
export function useCluster(options?: ClusterOptions) {
  const cluster = new TestCluster(options);
  beforeAll(() => cluster.start());
  afterEach(() => cluster.reset());
  afterAll(() => cluster.stop());
  return cluster;
}
