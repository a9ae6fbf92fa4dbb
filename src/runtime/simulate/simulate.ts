import { Client } from "../../kube/client.js";
import type { DiscoveredResource } from "../../kube/objects.js";
import { inlineConnection } from "../../kube/kubeconfig.js";
import { compareText, type AnyObject, type ApiResource, type ObjectName } from "../../kube/objects.js";
import { NAME_LABEL } from "../../kube/selectors.js";
import type { Controller } from "../api/controller.js";
import { Namespace } from "../api/core-kinds.js";
import { refTo, type Problem, type Ref } from "../api/problem.js";
import { shrink } from "../cache/shrink.js";
import type { Parent } from "../derive/parent.js";
import { Engine } from "../engine.js";
import type { Observer } from "../observer.js";
import { isBookkeeping } from "../plan/claim.js";
import type { Purpose } from "../plan/verdict.js";
import type { Identity } from "../plan/mark.js";
import { problemsOf } from "../report/report.js";
import { equal } from "../values.js";
import { MemoryCluster } from "./memory-cluster.js";

export interface SimulationOptions {
  identity: Identity;
  controllers: readonly Controller[];
  /** Real clusters to read, by name, "" being the operator's own. Without any, `objects` is all there is. */
  clusters?: ReadonlyMap<string, Client>;
  objects: readonly AnyObject[];
  /** Types that count as installed. */
  resources: readonly DiscoveredResource[];
  stateNamespace: string;
  now: number;
  /** Whether a missing Secret, ConfigMap or URL counts as valid. */
  assumeMissing(input: string): boolean;
  fetchUrls: boolean;
  observer?: Observer;
}

/** One object that the operator would write or delete. */
export interface Change {
  ref: Ref;
  controller: string;
  purpose: Purpose;
  parent?: Parent;
  before?: AnyObject;
  after?: AnyObject;
}

export interface Simulation {
  engine: Engine;
  parents: Parent[];
  /** Every object that is wanted and could be written, sorted. */
  objects: AnyObject[];
  /** Saved state is left out: it is the operator's own business. */
  changes: Change[];
  /** What was taken on trust. */
  assumptions: Problem[];
  /** Reads that failed, a missing CRD aside. */
  failedReads: Problem[];
  exists(resource: ApiResource, name: ObjectName): Promise<boolean>;
}

/** No object needs more, unless a controller's wishes change with their own fulfilment. */
const MAX_WRITES_PER_OBJECT = 20;

/** Namespaces that objects mention and nothing declares. */
function mentionedNamespaces(objects: readonly AnyObject[]): Set<string> {
  const names = new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  for (const { kind, apiVersion, metadata } of objects) {
    if (kind === Namespace.kind && apiVersion === "v1") names.delete(metadata.name);
  }
  return names;
}

const bareNamespace = (name: string): AnyObject => ({
  apiVersion: "v1",
  kind: Namespace.kind,
  metadata: { name, labels: { [NAME_LABEL]: name } },
});

const sortKey = ({ cluster = "", apiVersion, kind, namespace = "", name }: Ref): string =>
  [cluster, namespace, kind, name, apiVersion].join("\0");

/** Runs the real engine until it is done, on clusters that it can read but changes only in memory. */
export async function simulate(options: SimulationOptions): Promise<Simulation> {
  const { identity, clusters, resources } = options;
  const work = new Set<Promise<unknown>>();
  let workEnded = (): void => undefined;
  const track = <T>(promise: Promise<T>): Promise<T> => {
    const done = (): void => void (work.delete(promise) && workEnded());
    work.add(promise);
    promise.then(done, done);
    return promise;
  };

  const undeclared = clusters ? new Set<string>() : mentionedNamespaces(options.objects);
  const objects = [...options.objects, ...[...undeclared].map(bareNamespace)];
  const common = { fieldManager: identity.operator, track };
  const home = new MemoryCluster({ ...common, base: clusters?.get(""), objects, resources });
  const named = [...(clusters ?? [])].filter(([name]) => name !== "");
  const others = new Map(
    named.map(([name, base]) => [name, new MemoryCluster({ ...common, base, objects, resources })]),
  );

  const assumptions = new Map<string, Problem>();
  const assume = (reason: string, message: string, remedy: string): void =>
    void assumptions.set(message, { severity: "Warning", reason, message, remedy });
  const changes = new Map<string, Change & { writes: number }>();
  let restless: string | undefined;
  const wrote: Observer["wrote"] = (controller, target, step, result) => {
    options.observer?.wrote?.(controller, target, step, result);
    if (step.purpose === "read") return;
    const earlier = changes.get(target.address);
    const owner = step.claim?.owner ?? target.chore?.owner;
    const change = earlier ?? {
      ref: refTo(target.kind, target.name),
      controller,
      purpose: step.purpose,
      parent: owner as Parent | undefined,
      before: step.write.live,
      writes: 0,
    };
    change.after = result && shrink(target.kind, result, identity.operator);
    if (++change.writes > MAX_WRITES_PER_OBJECT) restless = target.address;
    const item =
      step.claim?.item ?? (step.write.live && engine.world.planner.ownerOf(target.kind, step.write.live)?.item);
    if (!isBookkeeping(item)) changes.set(target.address, change);
  };

  const engine: Engine = new Engine({
    identity,
    controllers: options.controllers,
    cluster: (name) => others.get(name) ?? home,
    connect: (kubeconfig, origin) => {
      const base = clusters && new Client(inlineConnection(kubeconfig, origin), { userAgent: identity.operator });
      return new MemoryCluster({ ...common, base });
    },
    stateNamespace: options.stateNamespace,
    orphanGraceMs: 0,
    urls: options.fetchUrls ? "once" : "never",
    observer: { ...options.observer, wrote },
    mayWrite: () => restless === undefined,
    track: (promise) => void track(promise),
    frozenAt: options.now,
    assumptions: {
      fromFiles: !clusters,
      missing(input) {
        if (!options.assumeMissing(input)) return false;
        const remedy = input.startsWith("URL ") ? "Pass --fetch to contact it." : "Add it to have it checked.";
        assume("Unresolved", `${input} is not among the inputs, and is assumed valid`, remedy);
        return true;
      },
      labelsRead(name) {
        if (!undeclared.has(name)) return;
        const message = `Namespace ${name} is only mentioned, so it has no labels, and they matter`;
        assume("NamespaceAssumed", message, "Add the Namespace to the inputs.");
      },
    },
  });

  const failedReads = new Map<string, Problem>();
  try {
    for (engine.settle(); work.size > 0; engine.settle()) {
      await new Promise<void>((resolve) => (workEnded = resolve));
      await new Promise(setImmediate);
    }
    for (const { kind, unknown, absent } of engine.world.cache.followers()) {
      const declared = engine.runners.some(({ declaredKinds }) => declaredKinds.has(kind.type));
      if (declared && unknown?.problem && !absent) failedReads.set(unknown.problem.message, unknown.problem);
    }
    for (const problem of engine.runners.flatMap(({ parents }) => [...parents.values()].flatMap(problemsOf))) {
      if (/^(Forbidden|ReadFailed)$/.test(problem.reason)) failedReads.set(problem.message, problem);
    }
  } finally {
    engine.stop();
  }
  if (restless) throw new Error(`The controllers never settle: they keep changing ${restless}`);

  const wanted = [...engine.world.planner.targets.byAddress.values()].flatMap((target) => {
    const { fulfilled: claim, standing, kind, name } = target;
    const printable = claim && standing === "accepted" && target.claims.has(claim) && !isBookkeeping(claim.item);
    return printable ? [{ key: sortKey(refTo(kind, name)), object: claim.desired(identity) }] : [];
  });
  return {
    engine,
    failedReads: [...failedReads.values()],
    exists: async (resource, name) => !(await home.isGone(resource, name)),
    parents: engine.runners.flatMap(({ parents }) =>
      [...parents].sort(([a], [b]) => compareText(a, b)).map(([, p]) => p),
    ),
    objects: wanted.sort((a, b) => compareText(a.key, b.key)).map(({ object }) => object),
    changes: [...changes.values()]
      .filter(({ before, after }) => !equal(before, after))
      .sort((a, b) => compareText(sortKey(a.ref), sortKey(b.ref))),
    assumptions: [...assumptions].sort(([a], [b]) => compareText(a, b)).map(([, problem]) => problem),
  };
}
