import type { Command } from "commander";
import { Client } from "../kube/client.js";
import { Discoverer } from "../kube/discovery.js";
import { hasCode, UserError } from "../kube/errors.js";
import { podNamespace } from "../kube/kubeconfig.js";
import { groupOf, isOfKind, qualifiedPlural, type AnyObject } from "../kube/objects.js";
import { admit } from "../manifests/admit.js";
import type { InputFile } from "../manifests/files.js";
import { loadManifests, type Manifests } from "../manifests/load.js";
import { ResourceCatalog, resourceDefinedBy } from "../kube/resources.js";
import { Secret } from "../runtime/api/core-kinds.js";
import type { Kind } from "../runtime/api/kind.js";
import { describeRef, refTo, type Problem } from "../runtime/api/problem.js";
import {
  findInstallation,
  type Installation,
  predictUserApply,
  simulate,
  withGeneration,
} from "../runtime/simulate/index.js";
import { loadBase, notCompared } from "./base.js";
import { connectionsOf, givenOnCommandLine, selectionOf } from "./options.js";
import { namesFiles, readFiles, warnIfEmpty, type Preview, type PreviewFlags } from "./preview.js";
import { crdsOf, kindsOf, knownKinds, type Product } from "./product.js";
import { count, withProgress } from "./terminal.js";

export interface ClusterPreview extends Preview {
  /** The operator that is installed, if its Lease was found. */
  installation?: Installation;
  contextNamespace: string;
  /** By name, "" being the operator's own. They can write, which only `approve` does. */
  clients: ReadonlyMap<string, Client>;
  client: Client;
  /** Reads that failed, so that the preview is not the whole truth. */
  failedReads: Problem[];
  /** What was wrong with the files before the change. */
  baseProblems: Problem[];
  /** The Secrets in those files. */
  baseSecrets: AnyObject[];
}

export const isOfCluster = (preview: Preview): preview is ClusterPreview => "client" in preview;

const CONCURRENT_READS = 16;

const keyOf = (object: AnyObject): string => `${groupOf(object.apiVersion)} ${describeRef(refTo(object))}`;

/** Each manifest as it would be stored if it were applied now, less those that would be refused. */
async function asApplied(
  client: Client,
  catalog: ResourceCatalog,
  kinds: readonly Kind[],
  waiting: AnyObject[],
  base: Manifests | undefined,
  manifests: Manifests,
  known: readonly Kind[],
): Promise<AnyObject[]> {
  const applied: AnyObject[] = [];
  const former = new Map(base?.objects.map((object) => [keyOf(object), object]));
  const work = async (): Promise<void> => {
    for (let object; (object = waiting.pop());) {
      const stored = await client
        .get(catalog.resolve(object.apiVersion, object.kind), object.metadata)
        .catch((error: unknown) => {
          if (!hasCode(error, 403) || object.kind !== Secret.kind) throw error;
          return undefined;
        });
      if (stored) manifests.unresolved.takeStoredValues(object, stored, base?.unresolved);
      const predicted = predictUserApply(stored, object, former.get(keyOf(object)));
      if (admit(manifests, known, predicted, stored)) applied.push(withGeneration(kinds, stored, predicted));
    }
  };
  await Promise.all(Array.from({ length: CONCURRENT_READS }, work));
  return applied;
}

/** Derives from a cluster, with any files laid over it. It only reads. What only `base` has counts as deleted. */
export async function previewCluster(
  command: Command,
  product: Product,
  flags: PreviewFlags,
  base?: readonly InputFile[],
  /** They stand in for those of the cluster, which may be hidden. */
  secrets: readonly AnyObject[] = [],
): Promise<ClusterPreview> {
  const files = await readFiles(flags);
  const { home, named } = connectionsOf(command, product);
  let requests = 0;
  const options = { userAgent: product.name, onResponse: () => requests++ };
  const client = new Client(home, options);
  const others = Object.entries(named).map(([name, to]) => [name, new Client(to, options)] as const);
  const clients = new Map([["", client], ...others]);

  async function load(): Promise<ClusterPreview> {
    const { resources: served } = await new Discoverer(client).discover();
    const wanted = { instance: givenOnCommandLine(command, "instance"), namespace: flags.operatorNamespace };
    const installation = await findInstallation(client, product.name, wanted).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      return undefined;
    });
    const { identity, groups, controllers, brake } = selectionOf(command, product, installation?.settings);
    const kinds = kindsOf(controllers);
    const contextNamespace = flags.namespace ?? home.namespace ?? "default";
    const loading = {
      kinds: knownKinds(product, controllers),
      served,
      defaultNamespace: contextNamespace,
      fillsVariables: true,
    };
    const before = loadBase(base ?? [], (texts) => loadManifests(texts, loading));
    const manifests = loadManifests(files, loading);
    if (namesFiles(flags)) {
      if (manifests.mentioned.length + before.mentioned.length === 0)
        throw new UserError(
          "Nothing was compared: the input holds no Kubernetes object. Check the path, or the command that is piped in.",
        );
      warnIfEmpty(manifests);
    }
    const obstacles = before.problems.filter(({ hidesOutputs }) => hidesOutputs);
    if (base) manifests.problems.push(...notCompared(before, manifests, obstacles));
    const matters = (object: AnyObject): boolean =>
      controllers.some(({ readsAnyKind }) => readsAnyKind) || kinds.some((kind) => isOfKind(object, kind));
    const catalog = new ResourceCatalog(manifests.resources);
    const objects = await asApplied(
      client,
      catalog,
      kinds,
      manifests.objects.filter(matters),
      base && before,
      manifests,
      loading.kinds,
    );

    // Files may come before the CRDs that they need, ours above all.
    const inFiles = objects.map(({ apiVersion, kind }) => catalog.resolve(apiVersion, kind));
    const ourTypes =
      files.length > 0 ? [...crdsOf(groups), ...manifests.objects].flatMap((crd) => resourceDefinedBy(crd) ?? []) : [];
    const encrypted = new Set(manifests.encrypted.map(describeRef));
    const simulation = await simulate({
      identity,
      controllers,
      brake,
      objects: [...secrets, ...objects],
      deleted: before.mentioned.filter((ref) => !manifests.mentions(ref)),
      clusters: clients,
      account: installation?.account,
      resources: [...new Map([...ourTypes, ...inFiles].map((type) => [qualifiedPlural(type), type])).values()],
      stateNamespace: flags.operatorNamespace ?? installation?.namespace ?? podNamespace() ?? "default",
      now: flags.now ?? Date.now(),
      fetchUrls: flags.fetch ?? false,
      skipsWaits: flags.skipsWaits,
      assumeMissing: (input) => flags.missing === "assume" || input.kind === "URL" || encrypted.has(describeRef(input)),
    });
    return {
      simulation,
      manifests,
      installation,
      contextNamespace,
      clients,
      client,
      failedReads: simulation.failedReads,
      baseProblems: before.problems,
      baseSecrets: before.objects.filter(({ kind }) => kind === Secret.kind),
    };
  }
  try {
    return await withProgress(() => `Reading the cluster (${count(requests, "request")})`, load());
  } catch (error) {
    // `status --watch` and `ui` try again, and would gather connections.
    for (const one of clients.values()) one.close();
    throw error;
  }
}
