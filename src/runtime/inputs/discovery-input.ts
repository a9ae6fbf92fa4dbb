import type { Discovery } from "../../kube/objects.js";
import { messageOf } from "../../kube/errors.js";
import type { ClusterApi } from "../clusters/index.js";
import { LOADING, Source, Unknown, type Computation } from "../graph.js";
import { redactorOf } from "../redaction/index.js";
import { equal } from "../values.js";
import { isLasting } from "./read-failure.js";
import type { ReadObserver } from "./read-observer.js";

/** The cluster's types as an input, followed only while something reads them. */
export class DiscoveryInput {
  private readonly source = new Source(undefined, () => this.stop());
  private value: Discovery | Unknown = LOADING;
  private running?: AbortController;

  constructor(
    private readonly api: ClusterApi,
    private readonly observer: ReadObserver,
  ) {}

  read(reader: Computation): Discovery {
    reader.track(this.source);
    if (!this.running) this.start();
    if (this.value instanceof Unknown) throw this.value;
    return this.value;
  }

  stop(): void {
    this.running?.abort();
    this.running = undefined;
    this.value = LOADING;
  }

  private start(): void {
    this.running = new AbortController();
    const { signal } = this.running;
    const become = (value: Discovery | Unknown): void => {
      // A late answer would be taken for a current one when reading starts again.
      if (signal.aborted) return;
      if (!equal(value, this.value)) this.source.changed();
      this.value = value;
      this.observer.readable?.("the cluster's types", value instanceof Unknown ? value.problem : undefined);
    };
    const failed = (error: unknown, failures: number): void => {
      const isNews = this.value instanceof Unknown ? this.value === LOADING : isLasting(error, failures, "", this.api);
      if (!isNews) return;
      const message = `Cannot discover the cluster's types: ${redactorOf(this.observer).text(messageOf(error))}`;
      become(
        new Unknown({
          severity: "Error",
          reason: "RequestFailed",
          message,
          remedy: "Check the API server.",
          failedRead: true,
        }),
      );
    };
    this.api.followDiscovery({ discovered: become, failed }, signal);
  }
}
