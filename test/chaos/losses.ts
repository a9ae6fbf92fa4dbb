// What the operator takes away, and whether anybody asked for that.
import type { TestCluster } from "../support/cluster.js";
import { keyOf, outputsIn } from "../support/examples.js";
import type { Exchange } from "../support/fault-proxy.js";
import { render } from "../support/manifests.js";
import { namesIn } from "../support/placement.js";
import { worldOf, type Dials } from "./world.js";

/** A Binding stands for a copy of each entry on each cluster. */
const copiesIn = (binding): string[] =>
  (binding.spec.destinations ?? []).flatMap(({ clusterId }) =>
    namesIn(binding).map((name) => `${name} on ${clusterId}`),
  );

/** A route may be withdrawn to be safe, as when a fault takes its guard. These have no such excuse. */
const NEVER_WITHDRAWN = /^(ConfigMap \S+\/istio-ca-root-cert|PeerAuthentication|Binding)/;

export class Losses {
  /** The outputs at the last calm, by uid. */
  private before = new Map();
  private worlds: Dials[] = [];
  /** Each is named by its key and its mark, or for a copy by its name and cluster. */
  private lost = new Set<string>();
  /** Set during a mistake, when the world stands still and so every loss counts. */
  private asked?: RegExp[];

  constructor(private readonly cluster: TestCluster) {}

  edited(dials: Dials) {
    this.worlds.push({ ...dials });
  }

  mistaken(asksFor: RegExp | undefined) {
    this.asked = asksFor ? [asksFor] : [];
  }

  /** For each write of the operator's that the server has accepted. */
  async observe({ method, path, body }: Exchange) {
    const deleted = method === "DELETE" && this.before.get(JSON.parse(body).preconditions?.uid);
    if (deleted) this.lost.add(`${keyOf(deleted)} ${deleted.metadata.annotations["meshwright.dev/owner"]}`);
    const former = [...this.before.values()].find(({ kind }) => kind === "Binding");
    if (!former || !this.asked || method === "DELETE" || !path.includes("/bindings/")) return;
    const remaining = copiesIn(await this.cluster.get("Binding", former.metadata.name));
    for (const copy of copiesIn(former)) if (!remaining.includes(copy)) this.lost.add(copy);
  }

  /** What has gone since the last call although no edit asked for it. Call when all is calm. */
  async unasked() {
    const { asked, worlds, lost } = this;
    let suspects = [...lost].filter((loss) =>
      asked ? !asked.some((one) => one.test(loss)) : NEVER_WITHDRAWN.test(loss),
    );
    for (const dials of asked ? [] : worlds) {
      if (suspects.length === 0) break;
      const wanted = (await render(worldOf(dials), { assume: true })).objects.map(keyOf);
      suspects = suspects.filter((loss) => wanted.some((key) => loss.startsWith(`${key} `)));
    }
    const outputs = Object.values(await outputsIn(this.cluster));
    this.before = new Map(outputs.map((object) => [object.metadata.uid, object]));
    this.worlds = worlds.slice(-1);
    this.lost = new Set();
    this.asked = undefined;
    return suspects.map((loss) => `a loss that nobody asked for: ${loss}`);
  }
}
