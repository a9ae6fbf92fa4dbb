import { Client } from "../../kube/client.js";
import type { DiscoveredResource } from "../../kube/objects.js";
import { inlineConnection, type Connection } from "../../kube/kubeconfig.js";
import { compareText, nameKey, type AnyObject, type ApiResource, type ObjectName } from "../../kube/objects.js";
import { NAME_LABEL } from "../../kube/selectors.js";
import { frozenClock } from "../../kube/time.js";
import type { Controller } from "../api/controller.js";
import { Namespace, Secret } from "../api/core-kinds.js";
import { DEFAULT_BRAKE, type BrakeSettings } from "../api/holds.js";
import { isStateItem, parentKey, type Author, type Identity } from "../api/mark.js";
import { describeRef, refTo, type Problem, type Ref } from "../api/problem.js";
import { stageKeyOf } from "../api/stages.js";
import type { Kind } from "../api/kind.js";
import type { Account } from "../api/lease.js";
import { unmarkedMetadata } from "../api/ownership.js";
import type { Write } from "../clusters/index.js";
import { Engine } from "../engine.js";
import { shrink } from "../inputs/index.js";
import type { Observer } from "../observer.js";
import { type Purpose } from "../plan/index.js";
import { problemsOf } from "../problems.js";
import { SLICE_MS } from "../turns.js";
import { equal } from "../values.js";
import type { ParentView, View } from "../view.js";
import { MemoryCluster } from "./memory-cluster.js";
import { Rights } from "./rights.js";
import { type MissingInput, holdsSecretPlaceholder } from "../api/placeholder.js";
import type { Preview } from "../preview.js";

export interface SimulationOptions {
  identity: Identity;
  controllers: readonly Controller[];
  /** Real clusters to read, by name, "" being the operator's own. Without any, `objects` is all there is. */
  clusters?: ReadonlyMap<string, Client>;
  /** The installed operator's. What it may not write in its own cluster is refused in the preview too. */
  account?: Account;
  objects: readonly AnyObject[];
  /** What the clusters have, and is to count as gone. */
  deleted?: readonly Ref[];
  /** Without clusters: the outputs that exist already. */
  written?: readonly AnyObject[];
  /** Types that count as installed. */
  resources: readonly DiscoveredResource[];
  stateNamespace: string;
  now: number;
  brake?: BrakeSettings;
  /** Whether a missing Secret, ConfigMap or URL counts as valid. */
  assumeMissing(input: MissingInput): boolean;
  fetchUrls: boolean;
  /** Whether to go through every stage, and not only those that have begun. Default: false. */
  skipsWaits?: boolean;
  /** Deadlines that are no further off than this count as passed. Default: 0. */
  aheadMs?: number;
  observer?: Observer;
}

/** One object that the operator would write or delete. */
export interface Change {
  ref: Ref;
  controller: string;
  purpose: Purpose;
  /** Undefined if it is gone. */
  parent?: ParentView;
  /** The name of the stage that it belongs to, if its parent has stages. */
  stage?: string;
  before?: AnyObject;
  after?: AnyObject;
}

export interface Simulation {
  view: View;
  parents: ParentView[];
  /** Every object that is wanted and could be written, sorted. */
  objects: AnyObject[];
  /** Saved state is left out: it is the operator's own business. */
  changes: Change[];
  /** What was taken on trust. */
  assumptions: Problem[];
  /** Whether Secrets may not be read, and were assumed valid. */
  hidesSecrets: boolean;
  /** Whether some kind of parent may not be listed, so that nothing can be derived for it. */
  hidesParents: boolean;
  /** Reads that failed, a missing CRD aside. */
  failedReads: Problem[];
  /** By a kind's `view`: its objects, if a controller has listed them all. */
  listed: ReadonlyMap<string, readonly AnyObject[]>;
  exists(resource: ApiResource, name: ObjectName): Promise<boolean>;
  /** The member clusters that were read, by name. */
  members: ReadonlyMap<string, Connection>;
  /** The same, once all that is held has been approved and short waits are over. It runs again only if there are any. */
  runToEnd(): Promise<Simulation>;
}

/** No object needs more, unless a controller's wishes change with their own fulfilment. */
const MAX_WRITES_PER_OBJECT = 20;

/** Longer than a proxy takes to drain, and too short to make a difference to certificates. */
const SHORT_WAIT_MS = 3_600_000;

const SEE_SECRETS = "To have it checked, use an account that may read Secrets.";
const SEE_RIGHTS =
  "To have it checked, the operator must be installed, and you must be allowed to create subjectaccessreviews.";

/** Without Secrets, every copy of one looks missing, and whatever was made from one looks out of date. */
const restsOnSecret = ({ ref, before, after }: Change): boolean =>
  (ref.kind === Secret.kind && !ref.cluster) || (!!before && !!after && holdsSecretPlaceholder(after));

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

const sortKey = ({ cluster = "", apiVersion, kind, namespace = "", name, isBorrowed }: Ref): string =>
  [cluster, namespace, kind, name, apiVersion, isBorrowed].join("\0");

/** Runs the real engine until it is done, on clusters that it can read but changes only in memory. */
export async function simulate(options: SimulationOptions): Promise<Simulation> {
  const { identity, clusters, resources, deleted } = options;
  const work = new Set<Promise<unknown>>();
  let begun = 0;
  let workEnded = (): void => undefined;
  const track = <T>(promise: Promise<T>): Promise<T> => {
    const done = (): void => void (work.delete(promise) && workEnded());
    begun++;
    work.add(promise);
    promise.then(done, done);
    return promise;
  };

  const assumptions = new Map<string, Problem>();
  const assume = (reason: string, message: string, remedy: string): void =>
    void assumptions.set(message, { severity: "Warning", reason, message, remedy });
  const homeClient = clusters?.get("");
  const rights = homeClient && options.account && new Rights(homeClient, options.account);
  const authorize = async (
    kind: ApiResource & Pick<Kind, "howToPermit">,
    write: Write,
    name: ObjectName,
  ): Promise<void> => {
    const isChecked = await rights?.check(kind, write, name);
    // The generated roles grant every other kind.
    if (isChecked || !kind.howToPermit) return;
    const message = `It cannot be told whether the operator may write ${describeRef({ kind: kind.kind, ...name })}, without which what needs it is deleted`;
    assume("Unresolved", message, `${kind.howToPermit} ${SEE_RIGHTS}`);
  };

  const undeclared = clusters ? new Set<string>() : mentionedNamespaces(options.objects);
  const objects = [...(options.written ?? []), ...options.objects, ...[...undeclared].map(bareNamespace)];
  const common = { fieldManager: identity.operator, track };
  const home = new MemoryCluster({
    ...common,
    base: homeClient,
    authorize: homeClient && authorize,
    objects,
    resources,
    deleted,
  });
  const named = [...(clusters ?? [])].filter(([name]) => name !== "");
  const others = new Map(
    named.map(([name, base]) => [name, new MemoryCluster({ ...common, base, objects, resources, deleted })]),
  );

  const changes = new Map<string, Change & { writes: number; author?: Author; sent?: AnyObject }>();
  let restless: string | undefined;
  const wrote: Observer["wrote"] = (controller, step, result) => {
    options.observer?.wrote?.(controller, step, result);
    const { address, kind, name, purpose, write, author } = step;
    const change = changes.get(address) ?? {
      ref: refTo(kind, name),
      controller,
      purpose,
      author,
      before: write.live,
      writes: 0,
    };
    change.sent = step.claim?.desired ?? change.sent;
    change.after = result && shrink(kind, result, identity.operator);
    if (++change.writes > MAX_WRITES_PER_OBJECT) restless = address;
    if (!isStateItem(author?.item) && !kind.report) changes.set(address, change);
  };

  const members = new Map<string, Connection>();
  // A read ends the turn's slice, and so is answered before thousands of derivations have stopped at the same place.
  const clock = { ...frozenClock(options.now), steady: () => begun * SLICE_MS };
  const preview: Preview = {
    fromFiles: !clusters,
    skipsWaits: options.skipsWaits ?? false,
    aheadMs: options.aheadMs ?? 0,
    track: (promise) => void track(promise),
    countsAsDeleted({ controller, parent }) {
      const kind = options.controllers.find(({ name }) => name === controller)?.for.kind;
      // Files are all there is, so a parent that they lack has been deleted.
      return !clusters || deleted?.some((ref) => ref.kind === kind && nameKey(ref) === parent) === true;
    },
    assumes(input) {
      const subject = describeRef(input);
      if (home.hidesSecrets && input.kind === Secret.kind && !deleted?.some((ref) => describeRef(ref) === subject)) {
        assume("Unresolved", `${subject} may not be read, and is assumed valid`, SEE_SECRETS);
        return true;
      }
      if (!options.assumeMissing(input)) return false;
      const remedy = input.kind === "URL" ? "Pass --fetch to contact it." : "Add it to have it checked.";
      assume("Unresolved", `${subject} is not among the inputs, and is assumed valid`, remedy);
      return true;
    },
    labelsRead(name) {
      if (!undeclared.has(name)) return;
      const message = `Namespace ${name} is only mentioned, so it has no labels, and they matter`;
      assume("NamespaceAssumed", message, "Add the Namespace to the inputs.");
    },
  };
  const engine = new Engine({
    identity,
    controllers: options.controllers,
    cluster: (name) => others.get(name) ?? home,
    connect: (kubeconfig, origin, cluster) => {
      const connection = clusters && inlineConnection(kubeconfig, origin);
      if (connection) members.set(cluster, connection);
      const base = connection && new Client(connection, { userAgent: identity.operator });
      return new MemoryCluster({ ...common, base });
    },
    stateNamespace: options.stateNamespace,
    orphanGraceMs: 0,
    urls: options.fetchUrls ? "once" : "never",
    observer: { ...options.observer, wrote },
    brake: options.brake ?? DEFAULT_BRAKE,
    mayWrite: () => restless === undefined,
    clock,
    preview,
  });

  const { view } = engine;
  let hidesParents = false;
  const failedReads = new Map<string, Problem>();
  const listed = new Map<string, AnyObject[]>();
  try {
    for (engine.turn(); work.size > 0; engine.turn()) {
      await new Promise<void>((resolve) => (workEnded = resolve));
      await new Promise<void>((resolve) => clock.soon(resolve));
    }
    for (const watch of view.watches()) {
      const { kind, problem, state, isDeclared, subscription } = watch;
      if (state === "current" && kind.cache !== "named" && !subscription.selector && !subscription.namespace)
        listed.set(
          kind.view,
          watch.held().flatMap(({ object }) => object ?? []),
        );
      hidesParents ||= problem?.reason === "Forbidden" && options.controllers.some((one) => one.for.type === kind.type);
      if (isDeclared && problem && state === "unreadable") failedReads.set(problem.message, problem);
    }
  } finally {
    engine.stop();
  }
  if (restless) throw new Error(`The controllers never settle: they keep changing ${restless}`);

  const parents = view
    .controllers()
    .flatMap((running) => running.parents().sort((a, b) => compareText(a.id.parent, b.id.parent)));
  for (const problem of parents.flatMap(problemsOf)) {
    if (problem.failedRead && /^(Forbidden|RequestFailed)$/.test(problem.reason))
      failedReads.set(problem.message, problem);
  }
  const byKey = new Map(parents.map((parent) => [parentKey(parent.id), parent]));
  const created = new Map(
    [...changes.values()].flatMap(({ ref, before, after, sent }) =>
      !before && after && sent ? [[sortKey(ref), sent]] : [],
    ),
  );
  const wanted = view.objects().flatMap(({ ref, fulfilled }) => {
    // One derivation may make an object that the next only keeps.
    const object = fulfilled ? !isStateItem(fulfilled.item) && fulfilled.desired : created.get(sortKey(ref));
    if (!object) return [];
    // Our marks never stand on someone else's object.
    const shown = ref.isBorrowed
      ? { ...object, metadata: { ...object.metadata, ...unmarkedMetadata(object) } }
      : object;
    return [{ key: sortKey(ref), object: shown }];
  });
  const made = [...changes.values()].filter(({ before, after }) => !equal(before, after));
  const certain = home.hidesSecrets ? made.filter((change) => !restsOnSecret(change)) : made;
  if (certain.length < made.length) {
    const kinds = new Set(made.filter(restsOnSecret).map(({ ref }) => ref.kind));
    assume(
      "Unresolved",
      `Objects that are made from Secrets were not compared: ${[...kinds].sort().join(", ")}`,
      SEE_SECRETS,
    );
  }
  const isAtEnd = (): boolean => view.holds().length === 0 && parents.every(({ waits }) => waits.length === 0);
  const unhindered = { brake: { ...DEFAULT_BRAKE, holdMs: 0 }, aheadMs: SHORT_WAIT_MS, observer: undefined };
  const simulation: Simulation = {
    view,
    members,
    listed,
    runToEnd: async () => (isAtEnd() ? simulation : simulate({ ...options, ...unhindered })),
    hidesParents,
    hidesSecrets: home.hidesSecrets,
    failedReads: [...failedReads.values()],
    exists: async (resource, name) => !(await home.isGone(resource, name)),
    parents,
    objects: wanted.sort((a, b) => compareText(a.key, b.key)).map(({ object }) => object),
    changes: certain
      .map(({ author, writes, sent, ...change }) => {
        const parent = author && byKey.get(parentKey(author));
        return { ...change, parent, stage: parent?.result?.stages?.get(stageKeyOf(author?.item))?.name };
      })
      .sort((a, b) => compareText(sortKey(a.ref), sortKey(b.ref))),
    assumptions: [...assumptions].sort(([a], [b]) => compareText(a, b)).map(([, problem]) => problem),
  };
  return simulation;
}
