import { setMaxListeners } from "node:events";
import type { Client } from "../../kube/client.js";
import { CUSTOM_RESOURCE_DEFINITIONS, definitionUid } from "../../kube/definition.js";
import { mayBeCustom } from "../../kube/groups.js";
import { Discoverer } from "../../kube/discovery.js";
import { ApiError, hasCode, Silence } from "../../kube/errors.js";
import type { Discovery } from "../../kube/objects.js";
import { listWatch, type Sink, type Subscription, type WatchTimings } from "../../kube/list-watch.js";
import { qualifiedPlural, versionOf, type AnyObject, type ApiResource, type ObjectName } from "../../kube/objects.js";
import { systemClock, type Clock } from "../../kube/time.js";
import type { ClusterApi, DiscoverySink, Write } from "./cluster-api.js";
import { applyByPatch, patchInPlace } from "./patches.js";
import { report, storeStatus } from "./reporting.js";
import { followEach } from "./some-namespaces.js";
import { refusalIn } from "../../kube/refusals.js";

const DISCOVERY_INTERVAL_MS = 2000;

const isSecret = ({ group, plural }: ApiResource): boolean => group === "" && plural === "secrets";

/** A CRD with no served version, or whose names were refused, is not late: it has no objects to show. */
function isMeantToBeServed(definition: AnyObject | undefined): definition is AnyObject {
  const { spec, status } = (definition ?? {}) as {
    spec?: { versions?: { served?: boolean }[] };
    status?: { conditions?: { type: string; status: string }[] };
  };
  const isEstablished = status?.conditions?.some((one) => one.type === "Established" && one.status === "True");
  return isEstablished === true && spec?.versions?.some(({ served }) => served) === true;
}

/** A real API server. */
export class LiveCluster implements ClusterApi {
  readonly watches = true;

  /** `guard` throws when this process may not write. */
  constructor(
    private readonly client: Client,
    private readonly guard?: () => void,
    private readonly timings?: WatchTimings,
    private readonly clock: Clock = systemClock,
    /** The only ones in which Secrets are read or written. Default: all. */
    private readonly secretNamespaces?: readonly string[],
  ) {}

  reachableForMs(): number {
    return this.client.reachableForMs();
  }

  follow(resource: ApiResource, subscription: Subscription, sink: Sink, signal: AbortSignal): void {
    const refusal = this.refusalOf(resource, subscription);
    const watch = (namespace: string | undefined, to: Sink, until: AbortSignal): void =>
      void listWatch(this.client, resource, { ...subscription, namespace }, to, until, this.timings, this.clock);
    if (refusal) this.clock.soon(() => signal.aborted || sink.failed(refusal, Infinity));
    else if (this.secretNamespaces && isSecret(resource) && !subscription.namespace)
      followEach(this.secretNamespaces, sink, signal, watch);
    else watch(subscription.namespace, sink, signal);
  }

  /** A right alone is not enough, since no watch would show a change there. */
  private refusalOf(resource: ApiResource, { namespace }: Partial<ObjectName>): ApiError | undefined {
    if (!namespace || !isSecret(resource) || (this.secretNamespaces?.includes(namespace) ?? true)) return undefined;
    return new ApiError(
      403,
      `the namespace ${namespace} is not in --secret-namespaces, which the chart sets from its value secrets`,
    );
  }

  followDiscovery(sink: DiscoverySink, signal: AbortSignal): void {
    // Any number of CRDs may be read at once.
    setMaxListeners(0, signal);
    const discoverer = new Discoverer(this.client);
    const poll = async (): Promise<void> => {
      let complete: Discovery | undefined;
      let failures = 0;
      while (!signal.aborted) {
        try {
          const discovery = await discoverer.discover(signal);
          if (discovery !== complete) {
            const missing = await this.undiscovered(discovery, signal);
            complete = missing.length === 0 ? discovery : undefined;
            sink.discovered({ ...discovery, unavailable: [...discovery.unavailable, ...missing] });
          }
          failures = 0;
        } catch (error) {
          complete = undefined;
          if (!signal.aborted) sink.failed(error, error instanceof Silence ? Infinity : ++failures);
        }
        await this.clock.sleep(DISCOVERY_INTERVAL_MS, signal);
      }
    };
    void poll();
  }

  /** A server that has just started lists its CRDs late. They must not look deleted meanwhile. */
  private async undiscovered(discovery: Discovery, signal: AbortSignal): Promise<Discovery["unavailable"]> {
    const known = new Set(discovery.resources.map(qualifiedPlural));
    const keep = (definition: AnyObject): string => definition.metadata.name;
    const { items } = await this.client.list(CUSTOM_RESOURCE_DEFINITIONS, { metadataOnly: true }, keep, signal);
    const unknown = items.filter((name) => !known.has(name));
    const definitions = await Promise.all(
      unknown.map((name) => this.client.get(CUSTOM_RESOURCE_DEFINITIONS, { name }, { signal })),
    );
    return definitions.filter(isMeantToBeServed).map(({ metadata: { name } }) => {
      const [plural, ...group] = name.split(".");
      return { group: group.join("."), plural, message: `the CRD ${name} exists but is not served yet` };
    });
  }

  get(resource: ApiResource, name: ObjectName): Promise<AnyObject | undefined> {
    const refusal = this.refusalOf(resource, name);
    return refusal ? Promise.reject(refusal) : this.client.get(resource, name);
  }

  async isGone(resource: ApiResource, name: ObjectName): Promise<boolean> {
    const object = await this.client.get(resource, name, { metadataOnly: true });
    if (object && !object.metadata.deletionTimestamp) return false;
    return !mayBeCustom(resource) || (await definitionUid(this.client, resource)) !== undefined;
  }

  write(resource: ApiResource, write: Write): Promise<AnyObject | undefined> {
    const { verb, object, live } = write;
    const options = { guard: this.guard };
    const refusal = this.refusalOf(resource, (object ?? live).metadata);
    if (refusal) return Promise.reject(refusal);
    // A kind is watched in one version, and its objects may be wanted in several. The server converts.
    const version = versionOf((verb === "delete" ? write.successor : object)?.apiVersion ?? resource.version);
    if (version !== resource.version)
      return this.write({ ...resource, version }, write).then(() => this.get(resource, (object ?? live).metadata));
    switch (verb) {
      case "create":
        return this.client.create(resource, object, options);
      case "apply": {
        // No object has version 1, so the server creates a missing one and refuses an existing one.
        const { uid, resourceVersion = "1" } = live?.metadata ?? {};
        const metadata = { ...object.metadata, uid, resourceVersion };
        return this.client.apply(resource, { ...object, metadata }, options).catch((error: unknown) => {
          if (refusalIn(error) !== "RepeatedListKey") throw error;
          return applyByPatch(this.client, resource, object, live, options);
        });
      }
      case "replace":
        return patchInPlace(this.client, resource, live, object, options);
      case "delete":
        return this.delete(resource, write);
      case "report":
        return report(this.client, resource, write, options);
      case "status":
        return storeStatus(this.client, resource, write, options);
    }
  }

  private async delete(
    resource: ApiResource,
    { live, orphans, successor }: Write & { verb: "delete" },
  ): Promise<AnyObject | undefined> {
    if (successor) {
      // The server validates and admits an object before it finds that the name is taken.
      await this.client.create(resource, successor, { query: { dryRun: "All" } }).catch((error: unknown) => {
        if (!hasCode(error, 409)) throw error;
      });
    }
    return this.client.delete(resource, live.metadata, { guard: this.guard, orphans });
  }

  close(): void {
    this.client.close();
  }
}
