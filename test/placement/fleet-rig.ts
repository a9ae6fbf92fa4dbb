// A hub and its members in memory, with the real engine and direct delivery on a virtual clock.
import { onTestFinished } from "vitest";
import { CLUSTER_ID } from "../../src/controllers/placement/api.js";
import { registration } from "../../src/controllers/placement/inventory.js";
import { ApiError } from "../../src/kube/errors.js";
import { DEFAULT_BRAKE } from "../../src/runtime/api/holds.js";
import { Engine } from "../../src/runtime/engine.js";
import { equal, groupOf, isSavedState, matchesSelector, nameKey } from "../../src/runtime/index.js";
import { problemsOf } from "../../src/runtime/problems.js";
import { statusOf } from "../../src/runtime/report.js";
import { chosenControllers, namespace } from "../support/manifests.js";
import { managedCluster } from "../support/placement.js";
import { VirtualClock } from "../support/virtual-clock.js";

const RESOURCES = [
  ["", "Namespace"],
  ["", "ConfigMap"],
  ["", "Secret"],
  ["", "PersistentVolumeClaim"],
  ["apps", "Deployment"],
  ["apps", "StatefulSet"],
].map(([group, kind]) => ({
  ...{ group, version: "v1", kind, plural: `${kind.toLowerCase()}s` },
  ...{ namespaced: kind !== "Namespace", shortNames: [] },
}));

export const imageIn = (workload): string | undefined => workload?.spec?.template.spec.containers[0].image;

/** Objects, with versions and watches. Everything else that an API server does is tested on the real one. */
class Store {
  readonly objects = new Map();
  /** What the operator has written, as in `delete ConfigMap shop/a`. */
  writes: string[] = [];
  onWrite = (_object, _isDeleted: boolean): unknown => undefined;
  /** Whether no pod is ready, whatever its image. */
  isIll = false;
  private refuses = (_kind: string) => false;
  private watches = [];
  private version = 0;

  constructor(
    private readonly clock: VirtualClock,
    private readonly runsPods: boolean,
  ) {}

  get = (kind: string, key: string) => this.objects.get(`${kind} ${key}`);
  list = (kind: string) => [...this.objects.values()].filter((object) => object.kind === kind);

  put(given) {
    const object = JSON.parse(JSON.stringify(given));
    const key = `${object.kind} ${nameKey(object.metadata)}`;
    const former = this.objects.get(key);
    const resourceVersion = String(++this.version);
    const { uid = `uid-${resourceVersion}`, creationTimestamp = new Date(this.clock.now()).toISOString() } =
      former?.metadata ?? {};
    const generation = (former?.metadata.generation ?? 0) + Number(!former || !equal(former.spec, object.spec));
    Object.assign(object.metadata, { uid, creationTimestamp, resourceVersion, generation });
    object.status ??= former?.status;
    if (this.runsPods && object.kind === "Deployment") object.status = this.statusOfPods(object);
    this.objects.set(key, object);
    this.tell(object, false);
    return object;
  }

  delete(kind: string, key: string) {
    const object = this.get(kind, key);
    if (!object) return;
    this.objects.delete(`${kind} ${key}`);
    this.tell({ ...object, metadata: { ...object.metadata, resourceVersion: String(++this.version) } }, true);
  }

  /** From now on, every request for these kinds fails. */
  refuse(kinds: (kind: string) => boolean) {
    const formerly = this.refuses;
    this.refuses = kinds;
    for (const watch of this.open())
      if (formerly(watch.resource.kind) !== kinds(watch.resource.kind)) this.relist(watch);
  }

  api() {
    const get = async ({ kind }, name) => {
      if (this.refuses(kind)) throw new ApiError(503, "it is off");
      return this.get(kind, nameKey(name));
    };
    return {
      watches: true,
      reachableForMs: () => Infinity,
      follow: (resource, subscription, sink, signal) => {
        const watch = { resource, subscription, sink, signal, isListed: false };
        this.watches.push(watch);
        queueMicrotask(() => this.relist(watch));
      },
      followDiscovery: (sink) => queueMicrotask(() => sink.discovered({ resources: RESOURCES, unavailable: [] })),
      get,
      isGone: async (resource, name) => !(await get(resource, name)),
      write: async (resource, { verb, object, live }) => {
        const { metadata } = object ?? live;
        const stored = await get(resource, metadata);
        if (stored?.metadata.resourceVersion !== live?.metadata.resourceVersion) throw new ApiError(409, "it changed");
        this.writes.push(`${verb} ${resource.kind} ${nameKey(metadata)}`);
        this.onWrite(object ?? live, !object);
        return object ? this.put(object) : this.delete(resource.kind, nameKey(metadata));
      },
      close() {},
    };
  }

  private statusOfPods(deployment) {
    const replicas = deployment.spec.replicas ?? 1;
    const ready = this.isIll || imageIn(deployment).includes("bad") ? 0 : replicas;
    const conditions = [
      { type: "Available", status: ready ? "True" : "False" },
      { type: "Progressing", status: "True", reason: ready ? "NewReplicaSetAvailable" : "ReplicaSetUpdated" },
    ];
    const counts = { replicas, updatedReplicas: replicas, readyReplicas: ready, availableReplicas: ready };
    return { observedGeneration: deployment.metadata.generation, ...counts, conditions };
  }

  private open = () => (this.watches = this.watches.filter(({ signal }) => !signal.aborted));

  private covers = ({ resource, subscription }, object) =>
    resource.kind === object.kind &&
    resource.group === groupOf(object.apiVersion) &&
    (subscription.namespace ?? object.metadata.namespace) === object.metadata.namespace &&
    matchesSelector(subscription.selector ?? {}, object.metadata.labels);

  private relist(watch) {
    const { resource, subscription, sink, signal } = watch;
    if (signal.aborted) return;
    watch.isListed = !this.refuses(resource.kind);
    if (!watch.isListed) return sink.failed(new ApiError(503, "it is off"), Infinity);
    const objects = subscription.firstItemOnly ? [] : this.list(resource.kind).filter((one) => this.covers(watch, one));
    sink.listed(
      objects.map((object) => sink.keep(object)),
      String(this.version),
    );
    sink.watching(String(this.version));
  }

  private tell(object, isDeleted: boolean) {
    for (const watch of this.open())
      if (watch.isListed && this.covers(watch, object)) watch.sink.changed(watch.sink.keep(object), isDeleted);
  }
}

/** Each cluster's `ring` label is given. The policy and the plan are called `shop`. */
export function fleetRig(rings: Record<string, string>) {
  const clock = new VirtualClock();
  const hub = new Store(clock, false);
  const members = Object.fromEntries(Object.keys(rings).map((name) => [name, new Store(clock, true)]));
  for (const name of ["kube-system", "shop"]) hub.put(namespace(name));
  for (const [name, ring] of Object.entries(rings)) {
    const [space, secret, { metadata }] = registration(name, `kubeconfig of ${name}`);
    const cluster = managedCluster(name, { ring }, { ...metadata.annotations, [CLUSTER_ID]: `id-${name}` });
    for (const object of [space, secret, cluster]) hub.put(object);
  }

  let engine: Engine | undefined;
  const parentOf = (controller: string) => engine?.view.parent({ controller, parent: "shop" });
  const statusFor = (controller: string) => {
    const parent = parentOf(controller);
    return parent && statusOf(parent, problemsOf(parent));
  };
  async function quiet() {
    for (let calm = 0, round = 0; calm < 3; round++) {
      if (round > 20_000) throw new Error(`It never comes to rest: ${hub.writes.slice(-5)}`);
      await new Promise(setImmediate);
      const isBusy = engine && (!engine.view.isCurrent() || engine.view.steps().some(({ is }) => is === "active"));
      calm = isBusy ? 0 : calm + 1;
      // Tidying leaves the closing of unused inputs to the next turn.
      if (isBusy) engine.wake();
    }
  }
  const stop = () => {
    void engine?.halt();
    engine?.stop();
    engine = undefined;
  };
  onTestFinished(stop);

  const rig = {
    clock,
    hub,
    members,
    stop,
    async pass(ms = 0) {
      await clock.advance(ms, quiet);
      // The brake tells an edit of the policy by its status.
      const policy = hub.get("BindingPolicy", "shop");
      const status = statusFor("placement");
      if (policy && status) hub.put({ ...policy, status });
      await quiet();
    },
    /** Starts the operator, or starts it again. */
    async start() {
      stop();
      await quiet();
      engine = new Engine({
        ...{ identity: { operator: "meshwright", instance: "hub" }, stateNamespace: "system", orphanGraceMs: 0 },
        ...{ clock, urls: "never", brake: DEFAULT_BRAKE, mayWrite: () => true },
        observer: { threw: (_, error) => void rig.errors.push(error) },
        controllers: chosenControllers({ controllers: "placement", instance: "hub", flags: { delivery: "direct" } }),
        cluster: () => hub.api(),
        connect: (_text, _origin, name) => members[name].api(),
      });
      await rig.pass();
    },
    errors: [] as unknown[],
    /** Applies objects to the hub in one go, and lets the operator act on that without time passing. */
    async apply(...objects) {
      for (const object of objects.flat()) hub.put(object);
      await rig.pass();
    },
    async annotate(kind: string, key: string, value: string) {
      const { metadata, ...object } = hub.get(kind, "shop");
      const annotations = { ...metadata.annotations, [`meshwright.dev/${key}`]: value };
      await rig.apply({ ...object, metadata: { ...metadata, annotations } });
    },
    plan: () => statusFor("delivery-plan"),
    policy: () => statusFor("placement"),
    policyView: () => parentOf("placement"),
    reasons: (status): string[] => status.problems.map(({ reason }) => reason),
    isReady: (status) => status.conditions.find(({ type }) => type === "Ready").status === "True",
    approveStage: () => rig.annotate("DeliveryPlan", "approve", rig.plan().stages.find(({ token }) => token).token),
    undo: (to: number) => rig.annotate("DeliveryPlan", "undo", `${rig.plan().number}:${to}`),
    images: () => Object.values(members).map((member) => imageIn(member.get("Deployment", "shop/web"))),
    counts: (kind: string) => Object.values(members).map((member) => member.list(kind).length),
    /** The ConfigMap with the plan's state, or the Secrets with its revisions. */
    stored: (kind: string) =>
      hub
        .list(kind)
        .filter((one) => isSavedState(one) && one.metadata.name.startsWith("meshwright-delivery-plan-shop")),
    lose(kind: string) {
      for (const { metadata } of rig.stored(kind)) hub.delete(kind, nameKey(metadata));
    },
  };
  return rig;
}
