import type { AnyObject } from "../../kube/objects.js";
import type { Controller } from "./controller.js";

export interface Flag {
  /** Without the dashes, as in `istio-namespace`. */
  name: string;
  description: string;
  default: string;
  /** The default in `sandbox`, where no pod ever runs. */
  inSandbox?: string;
  /** The only values allowed, or a pattern that they must match. */
  allowed?: readonly string[] | RegExp;
  /** For the error when the pattern does not match. Default: the default. */
  example?: string;
}

export interface Settings {
  /** The value of `--instance`. */
  instance: string;
  flag(flag: Flag): string;
}

/** Controllers that `--controllers` switches together, with the flags that they take. */
export interface ControllerGroup {
  name: string;
  /** Runs only when it is named. Default: false. */
  optIn?: boolean;
  flags?: readonly Flag[];
  /** May throw a `UserError` for settings that do not go together. */
  controllers(settings: Settings): Controller[];
  /** Clusters that kinds name with `@`. Each gets a flag `--<name>-kubeconfig`, and is the same cluster without it. */
  clusters?: readonly string[];
  /** Other projects' CRDs, for clusters without them. `crds` prints them only with `--<name>`. */
  borrowedCrds?(): AnyObject[];
  /** For `sandbox --clusters`: the flags to run with, and the objects that register one more cluster. */
  fleet?: { flags: Readonly<Record<string, string>>; register(name: string, kubeconfig: string): AnyObject[] };
}
