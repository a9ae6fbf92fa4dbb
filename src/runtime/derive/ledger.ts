// The record of the member clusters and kinds that a controller has written to. It is saved before the first write
// there, so that objects are found and pruned after a restart, when no parent names that cluster any more.
import * as z from "zod";
import { compareText, plainType } from "../../kube/objects.js";
import type { KubeconfigSecret } from "../api/controller.js";
import type { Kind } from "../api/kind.js";
import { resourceSchema } from "../api/resource-schema.js";

export const secretSchema = z.object({
  cluster: z.string().optional(),
  namespace: z.string(),
  name: z.string(),
  key: z.string(),
  keep: z.boolean().optional(),
  identity: z.string().optional(),
});

export const ledgerSchema = z.object({
  clusters: z.array(
    z.object({
      name: z.string(),
      secret: secretSchema.optional(),
      /** The identity of the cluster that was last reached under this name. */
      served: z.string().optional(),
      kinds: z.array(resourceSchema),
    }),
  ),
});
export type Ledger = z.infer<typeof ledgerSchema>;

export function ledgerOf(
  members: ReadonlyMap<string, { secret?: KubeconfigSecret; served?: string; kinds: ReadonlyMap<string, Kind> }>,
): Ledger {
  const clusters = [...members].map(([name, { secret, served, kinds }]) => ({
    name,
    secret,
    served,
    kinds: [...kinds].sort(([a], [b]) => compareText(a, b)).map(([, kind]) => plainType(kind)),
  }));
  return { clusters: clusters.filter(({ kinds }) => kinds.length > 0).sort((a, b) => compareText(a.name, b.name)) };
}
