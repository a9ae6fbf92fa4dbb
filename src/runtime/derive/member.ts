import { messageOf } from "../../kube/errors.js";
import type { Controller, KubeconfigSecret } from "../api/controller.js";
import { Secret, textAt } from "../api/core-kinds.js";
import { defineKind, type Kind } from "../api/kind.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import type { Connect } from "../clusters/index.js";
import { Cell, Stage, Unknown, type Computation, type Graph, type Tracker } from "../graph.js";
import type { Cache, Evaluate } from "../inputs/index.js";
import { equal } from "../values.js";
import { secretSchema, type Ledger } from "./ledger.js";
import type { Admission, Registration } from "./member-admission.js";
import { IdentityRequest } from "./member-identity.js";

export interface MemberHost {
  controller: Controller;
  graph: Graph;
  cache: Pick<Cache, "reconnect" | "isRead">;
  connect: Connect;
  evaluate: Evaluate;
}

const unusable = (message: string): Problem => ({
  severity: "Error",
  reason: "ClusterUnreachable",
  message,
  remedy: "Give the cluster a Secret that holds a working kubeconfig. Nothing there is changed meanwhile.",
});

/** Files show no cluster whose identity could be read. */
export const identifiesClusters = (controller: Controller, read: Reader): boolean =>
  controller.clusters !== undefined && !read.fromFiles;

interface Kubeconfig {
  text: string;
  origin: string;
}

/** Keeps one member cluster connected, with the kubeconfig that the controller names, for as long as it is admitted. */
export class Member {
  /** The kinds that are written there, by type. */
  readonly kinds = new Map<string, Kind>();
  secret?: KubeconfigSecret;
  /** The identity of the cluster that was last reached under this name. */
  served?: string;
  /** `forgotten`: the controller no longer knows it. `gone`: nor is its Secret there, so it can never be reached again. */
  private registration: "named" | "forgotten" | "gone" = "forgotten";
  /** The kubeconfig, or why there is none. */
  private access?: { kubeconfig?: Kubeconfig; problem?: Problem };
  private request?: IdentityRequest;
  private readonly found = new Cell<Pick<Registration, "isNamed" | "identity" | "problem">>({ isNamed: false });
  private admission: Admission = { is: "waiting" };
  /** What the cache was last given. */
  private linked?: Kubeconfig | Problem;
  private readonly computation: Computation;

  constructor(
    private readonly host: MemberHost,
    private readonly cluster: string,
    private readonly recordChanged: () => void,
  ) {
    this.computation = host.graph.add(Stage.Parent, (self) => this.follow(self));
  }

  /** Whether nothing there will ever be pruned. */
  get isGivenUp(): boolean {
    if (this.registration === "gone" || this.admission.is === "refused") return true;
    return this.registration === "forgotten" && this.secret?.keep === true;
  }

  /** What the ledger recorded, for as long as nothing newer is known. */
  remember({ secret, served }: Ledger["clusters"][number]): void {
    this.served ??= served;
    if (this.secret || !secret) return;
    this.secret = secret;
    this.computation.invalidate();
  }

  registrationAs(isUsed: boolean, reader: Tracker): Registration {
    this.computation.refresh();
    return { ...this.found.get(reader), name: this.cluster, isUsed, served: this.served };
  }

  admit(admission: Admission, identity: string | undefined): void {
    this.admission = admission;
    // Once it is known where a refused name leads, it has no claim to the cluster that it served.
    const served = admission.is === "admitted" ? identity : undefined;
    if (admission.is !== "waiting" && identity !== undefined && served !== this.served) {
      this.served = served;
      this.recordChanged();
    }
    this.link(admission.is === "admitted" ? this.access : admission);
  }

  close(): void {
    this.computation.dispose();
    this.host.cache.reconnect(this.cluster, {});
    this.hangUp();
  }

  private follow(self: Computation): boolean {
    const { value: kubeconfig, unknown } = this.host.evaluate(self, (read) => this.kubeconfig(read));
    const access = { kubeconfig, problem: unknown?.problem };
    if ((kubeconfig ?? access.problem) && !equal(access, this.access)) {
      this.access = access;
      this.request = undefined;
    }
    this.host.evaluate(self, (read) => {
      if (identifiesClusters(this.host.controller, read)) this.identify(read);
      else this.link(this.access);
    });
    return !unknown;
  }

  private identify(read: Reader): void {
    const isNamed = this.registration === "named";
    const kubeconfig = this.access?.kubeconfig;
    const { identity, problem } = kubeconfig
      ? this.identityBy(kubeconfig, read)
      : { ...this.access, identity: undefined };
    if (identity !== undefined || !kubeconfig) this.hangUp();
    // With a given identity, a new kubeconfig changes nothing that admission looks at, so it is put to use here.
    if (identity !== undefined && identity === this.served && this.admission.is === "admitted") this.link(this.access);
    this.found.set({ isNamed, identity, problem });
  }

  private identityBy({ text, origin }: Kubeconfig, read: Reader): Pick<Registration, "identity" | "problem"> {
    if (this.secret?.identity) return { identity: this.secret.identity };
    if (!this.request) {
      try {
        const api = this.host.connect(text, origin, this.cluster);
        this.host.cache.reconnect(this.requestLink, { api });
        this.request = new IdentityRequest(this.cluster, api, () => this.computation.invalidate());
      } catch (error) {
        return { problem: unusable(`Cluster ${this.cluster}: ${messageOf(error)}`) };
      }
    }
    this.request.advance(read);
    return this.request;
  }

  /** The cache holds the request's connection too, so as to close it when the engine stops. No kind has this cluster. */
  private get requestLink(): string {
    return `identity|${this.cluster}`;
  }

  private hangUp(): void {
    this.host.cache.reconnect(this.requestLink, {});
  }

  private link({ kubeconfig, problem }: Member["access"] = {}): void {
    const { host, cluster } = this;
    if (equal(kubeconfig ?? problem, this.linked)) return;
    this.linked = kubeconfig ?? problem;
    try {
      const api = kubeconfig && host.connect(kubeconfig.text, kubeconfig.origin, cluster);
      host.cache.reconnect(cluster, { api, problem });
    } catch (error) {
      host.cache.reconnect(cluster, { problem: unusable(`Cluster ${cluster}: ${messageOf(error)}`) });
    }
  }

  private kubeconfig(read: Reader): Kubeconfig {
    const { cluster } = this;
    if (this.registration === "gone") this.registration = "forgotten";
    const named = this.host.controller.connect?.(cluster, read);
    const secret = named ? secretSchema.parse(named) : this.secret;
    this.registration = named ? "named" : secret ? "forgotten" : "gone";
    if (!secret) throw new Unknown(unusable(`Cluster ${cluster} names no kubeconfig Secret`));
    if (!equal(secret, this.secret)) this.recordChanged();
    this.secret = secret;
    const kind = defineKind<Secret>({ ...Secret, cluster: secret.cluster });
    const origin = describeRef(refTo(kind, secret));
    const object = read.get(kind, secret);
    if (!named && !object) this.registration = "gone";
    const text = object ? textAt(object, secret.key) : read.assume(refTo(kind, secret));
    if (!text) throw new Unknown(unusable(`Cluster ${cluster}: ${origin} is missing, or has no key ${secret.key}`));
    return { text, origin };
  }
}
