import { defineKind, describeRef, refTo } from "../../runtime/index.js";
import type { AnyObject, Output, Reader, Result } from "../../runtime/index.js";
import { asFields, asText, fieldsIn } from "../gateway/unchecked.js";
import { namespaceOf, type Exposure } from "./api.js";

export const Ingress = defineKind<AnyObject>({
  group: "networking.k8s.io",
  version: "v1",
  kind: "Ingress",
  plural: "ingresses",
  shortNames: ["ing"],
  namespaced: true,
  cache: "named",
  ignoreStatus: true,
});

/** Deletes the Ingress that `replacesIngress` names once `route` is in step, unless it serves anything else. */
export function replaceIngress(
  exposure: Exposure,
  served: readonly string[],
  route: Output,
  read: Reader,
): Pick<Result, "remove" | "problems"> {
  const name = exposure.spec.replacesIngress;
  if (!name) return {};
  const { value: ingress, problem } = read.attempt(() => read.get(Ingress, { namespace: namespaceOf(exposure), name }));
  if (!ingress) return { problems: problem && [problem] };
  const { rules, defaultBackend } = asFields(ingress.spec);
  const hosts = fieldsIn(rules).map(({ host }) => asText(host).toLowerCase());
  if (defaultBackend || hosts.length === 0) hosts.push("");
  const others = [...new Set(hosts)].filter((host) => !served.includes(host)).map((host) => host || "any host");
  if (others.length === 0) return { remove: [{ kind: Ingress, object: ingress, needs: [route] }] };
  const object = refTo(ingress);
  const message = `${describeRef(object)} is not deleted, because it serves ${others.join(", ")} and this Exposure does not`;
  const remedy = "Serve those hosts here too, take them out of the Ingress, or delete it by hand.";
  return { problems: [{ severity: "Warning", reason: "IngressNotReplaced", object, message, remedy }] };
}
