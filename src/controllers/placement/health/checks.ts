// A DeliveryPlan's own rules for the health of a kind.
import type { Problem, Reader } from "../../../runtime/index.js";
import { compile } from "../returns/cel.js";
import type { DeliveryPlan } from "../rollout/api.js";

const VARIABLES = ["apiVersion", "kind", "metadata", "spec", "status"];

export function healthCheckProblems({ spec }: Pick<DeliveryPlan, "spec">, read: Reader): Problem[] {
  return (spec.healthChecks ?? []).flatMap((check, position) =>
    (["inProgress", "failed", "current"] as const).flatMap((field): Problem[] => {
      const source = check[field];
      const fault = source === undefined ? undefined : compile(source, VARIABLES, read);
      if (typeof fault !== "string") return [];
      const message = `spec.healthChecks[${position}].${field} ${fault}`;
      return [{ severity: "Error", reason: "InvalidHealthCheck", message, remedy: "Correct the expression." }];
    }),
  );
}
