// What the engine adds to a derivation's result, so that its author need not think of it.
import { nameKey } from "../../kube/objects.js";
import type { Result } from "../api/controller.js";
import type { Output } from "../api/output.js";

/** To return early with an Error is the natural way to say that an input is broken. It asks for no deletion. */
export function keepingOnError<R extends Result>(result: R): R {
  const namesNothing = result.objects === undefined && result.keep === undefined;
  const hasError = (result.problems || []).some(({ severity }) => severity === "Error");
  return namesNothing && hasError ? { ...result, keep: true } : result;
}

/** Marks the Secrets that hold generated values, whichever way the derivation has built their outputs. */
export function withGenerated<R extends Result>(result: R, secrets: readonly Output[]): R {
  if (secrets.length === 0) return result;
  const keyOf = ({ kind, object }: Output): string => `${kind.type} ${nameKey(object.metadata)}`;
  const keys = new Set(secrets.map(keyOf));
  const objects = result.objects?.map((output) => (keys.has(keyOf(output)) ? { ...output, generated: true } : output));
  return { ...result, objects };
}
