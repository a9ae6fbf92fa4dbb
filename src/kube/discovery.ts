import type { Client } from "./client.js";
import { messageOf } from "./errors.js";
import { readJson } from "./replies.js";
import { compareText, qualifiedPlural, type DiscoveredResource, type Discovery } from "./objects.js";

interface AggregatedResource {
  resource: string;
  responseKind?: { kind: string };
  scope: string;
  verbs?: string[];
  shortNames?: string[];
}

interface Root {
  items?: {
    metadata?: { name?: string };
    versions?: { version: string; freshness?: string; resources?: AggregatedResource[] }[];
  }[];
  versions?: string[];
  groups?: { name: string; versions: { version: string }[] }[];
}

interface LegacyResources {
  resources?: { name: string; kind: string; namespaced: boolean; verbs?: string[]; shortNames?: string[] }[];
}

const AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/** Asks one server what it serves. Asking again is cheap, and gives the same object if nothing changed. */
export class Discoverer {
  private readonly roots = new Map<string, { etag?: string; root: Root }>();
  private last?: Discovery;

  constructor(private readonly client: Client) {}

  async discover(signal?: AbortSignal): Promise<Discovery> {
    const changes = await Promise.all(["/api", "/apis"].map((path) => this.refresh(path, signal)));
    if (this.last && !changes.includes(true)) return this.last;

    const found = new Map<string, DiscoveredResource>();
    const unavailable: Discovery["unavailable"] = [];
    // Versions come in order of preference, so the first sighting of a type stands.
    const add = (resource: DiscoveredResource, verbs: string[] = []): void => {
      const watchable = verbs.includes("list") && verbs.includes("watch");
      if (watchable && !found.has(qualifiedPlural(resource))) found.set(qualifiedPlural(resource), resource);
    };
    for (const { root } of this.roots.values()) {
      for (const { metadata, versions = [] } of root.items ?? []) {
        const group = metadata?.name ?? "";
        for (const { version, freshness, resources = [] } of versions) {
          if (freshness === "Stale") unavailable.push({ group, message: `${group}/${version} does not answer` });
          for (const { resource: plural, responseKind, scope, verbs, shortNames = [] } of resources) {
            const kind = responseKind?.kind ?? "";
            add({ group, version, kind, plural, namespaced: scope === "Namespaced", shortNames }, verbs);
          }
        }
      }
      const legacyCore = root.versions?.map((version) => ({ group: "", version })) ?? [];
      const legacy = root.groups?.flatMap(({ name, versions }) => versions.map((v) => ({ ...v, group: name }))) ?? [];
      for (const { group, version } of [...legacyCore, ...legacy]) {
        try {
          const path = group ? `/apis/${group}/${version}` : `/api/${version}`;
          const { resources = [] } = await this.client.call<LegacyResources>("GET", path, { signal });
          for (const { name: plural, kind, namespaced, verbs, shortNames = [] } of resources) {
            if (!plural.includes("/")) add({ group, version, kind, plural, namespaced, shortNames }, verbs);
          }
        } catch (error) {
          unavailable.push({ group, message: messageOf(error) });
        }
      }
    }
    const resources = [...found].sort(([a], [b]) => compareText(a, b)).map(([, resource]) => resource);
    return (this.last = { resources, unavailable });
  }

  private async refresh(path: string, signal?: AbortSignal): Promise<boolean> {
    const etag = this.roots.get(path)?.etag;
    const headers = { accept: AGGREGATED, ...(etag && { "if-none-match": etag }) };
    const response = await this.client.open("GET", path, { headers, signal });
    if (response.status === 304) {
      response.body.resume();
      return false;
    }
    this.roots.set(path, { root: await readJson<Root>(response.body), etag: response.headers.etag });
    this.last = undefined;
    return true;
  }
}
