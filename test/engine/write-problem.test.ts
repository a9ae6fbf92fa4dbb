import { expect, it } from "vitest";
import { Role, RoleBinding } from "../../src/index.js";
import { ApiError, ConnectionError } from "../../src/kube/errors.js";
import { ConfigMap, defineKind, fieldsOf } from "../../src/runtime/index.js";
import { Redactor } from "../../src/runtime/redaction/index.js";
import { writeProblem } from "../../src/runtime/write/write-problem.js";

const ByHand = defineKind({ ...ConfigMap, howToPermit: "Ask the platform team." });

// prettier-ignore
it.each([
  [ConfigMap, 413, "Request entity too large", "TooLarge: Make it smaller"],
  [ConfigMap, 500, "etcdserver: request is too large", "TooLarge: Make it smaller"],
  [ConfigMap, 500, ".spec.x: field not declared in schema", "Rejected: Upgrade that kind's CRD"],
  [ConfigMap, 422, "data: Forbidden: field is immutable", "ImmutableField: Undo the change"],
  [ConfigMap, 422, "a wording of some later version", "Rejected: Correct the input"],
  [ConfigMap, 500, "failed to create typed patch object", "Rejected: Correct the input"],
  [ConfigMap, 500, "a webhook does not answer", "RequestFailed: It is retried. If this lasts, check the API server"],
  [ConfigMap, 403, "exceeded quota", "Forbidden: Grant the permission"],
  [ByHand, 403, "cannot create resource", "Forbidden: Ask the platform team"],
  [Role, 403, "is attempting to grant RBAC permissions not currently held", "Forbidden: The operator can grant only"],
  [RoleBinding, 404, 'rolebindings.rbac.authorization.k8s.io "x" not found', "NotFound: Create the role"],
  [RoleBinding, 404, 'namespaces "n" not found', "NotFound: Create its namespace"],
  [fieldsOf(ConfigMap), 404, "the object does not exist", "NotFound: Create it."],
  [ConfigMap, 0, "cut", "RequestFailed: It is retried. If this lasts, check the connection"],
])("names the remedy for refusal %#", (kind, code, message, expected) => {
  const error = code ? new ApiError(code, message) : new ConnectionError(message);
  const step = { kind, name: { namespace: "n", name: "x" }, write: { verb: "create" } };
  const { reason, remedy } = writeProblem(step as never, error, new Redactor());
  expect(`${reason}: ${remedy}`).toContain(expected);
});
