import type { Reader } from "../../runtime/index.js";
import type { MeshOptions } from "../istio/flags.js";
import type { Exposure } from "./api.js";
import type { Credentials } from "./credentials.js";
import type { AllowList } from "./guards.js";
import type { Serving } from "./serving.js";

/** All that one derivation has found out before it asks what to write. */
export interface Situation {
  exposure: Exposure;
  live: Serving;
  credentials?: Credentials;
  allowList?: AllowList;
  options: MeshOptions;
  read: Reader;
}
