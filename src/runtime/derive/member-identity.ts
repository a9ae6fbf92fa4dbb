// A cluster's identity is the uid of its kube-system Namespace, which lasts as long as the cluster does.
import { backoffMs } from "../../kube/backoff.js";
import { hasCode, Silence } from "../../kube/errors.js";
import { Namespace } from "../api/core-kinds.js";
import { defineKind } from "../api/kind.js";
import type { Problem } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import type { ClusterApi } from "../clusters/index.js";
import { Unknown } from "../graph.js";
import { PATIENCE_MS, readProblem } from "../inputs/index.js";

const KUBE_SYSTEM = { name: "kube-system" };
const NamedNamespace = defineKind({ ...Namespace, cache: "named" });
const TOLERATED_FAILURES = 3;

const lacksNamespace = (cluster: string): Problem => ({
  severity: "Error",
  reason: "ClusterUnidentified",
  message: `${cluster} has no Namespace kube-system, by whose uid a cluster is known`,
  remedy: "Create it. Nothing is changed meanwhile.",
});

export function hubIdentity(read: Reader): string {
  const uid = read.get(NamedNamespace, KUBE_SYSTEM)?.metadata.uid;
  if (uid === undefined) throw new Unknown(lacksNamespace("The hub"));
  return uid;
}

/** Asks one connection for its cluster's identity, until it answers. It takes a single right, and no watch. */
export class IdentityRequest {
  identity?: string;
  problem?: Problem;
  private failures = 0;
  private isUnderWay = false;
  /** When the request began, or when the next may. Undefined until the next `advance`. */
  private time?: number;

  /** `changed` must have `advance` called again. */
  constructor(
    private readonly cluster: string,
    private readonly api: ClusterApi,
    private readonly changed: () => void,
  ) {}

  /** Takes its time from the reader, whose computation thus runs again when a request is due or overdue. */
  advance(read: Reader): void {
    if (this.identity !== undefined) return;
    if (!this.isUnderWay) {
      this.time ??= read.now() + (this.failures > 0 ? backoffMs(this.failures, 200, 10_000) : 0);
      if (this.failures > 0 && !read.passed(this.time)) return;
      this.time = read.now();
      void this.ask();
    }
    if (read.passed((this.time ?? 0) + PATIENCE_MS))
      this.problem ??= this.problemOf(new Silence(`no reply within ${PATIENCE_MS / 1000} s`));
  }

  private async ask(): Promise<void> {
    this.isUnderWay = true;
    try {
      this.identity = (await this.api.get(Namespace, KUBE_SYSTEM))?.metadata.uid;
      this.problem = this.identity === undefined ? lacksNamespace(`Cluster ${this.cluster}`) : undefined;
    } catch (error) {
      const isLasting = hasCode(error, 403) || !this.api.watches || this.failures >= TOLERATED_FAILURES;
      const problem = this.problemOf(error);
      // The wording of a lasting failure varies, and status should not follow it.
      if (isLasting && problem.reason !== this.problem?.reason) this.problem = problem;
    }
    this.failures++;
    this.isUnderWay = false;
    this.time = undefined;
    this.changed();
  }

  private problemOf(error: unknown): Problem {
    const problem = readProblem(defineKind({ ...Namespace, cluster: this.cluster }), error);
    if (!hasCode(error, 403)) return problem;
    return {
      ...problem,
      remedy: "Let the kubeconfig's user get the Namespace kube-system, by whose uid a cluster is known.",
    };
  }
}
