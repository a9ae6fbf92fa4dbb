import { parseJson } from "../../kube/json.js";
import { isRecord, type KubeObject, type Labels } from "../../kube/objects.js";
import { ACCEPTED, isStateItem, MANAGED_BY, MARK } from "./mark.js";

/** Whether an object holds the saved state of any instance. A controller that reacts to those may never settle. */
export function isSavedState({ kind, metadata }: KubeObject): boolean {
  const text = kind === "ConfigMap" || kind === "Secret" ? metadata.annotations?.[MARK] : undefined;
  const mark = text && parseJson(text);
  return isRecord(mark) && isStateItem(mark.item);
}

/** An object's labels and annotations, less those by which the engine owns it. For making copies. */
export function unmarkedMetadata({ metadata }: KubeObject): { labels: Labels; annotations: Labels } {
  const { [MARK]: mark, [ACCEPTED]: accepted, ...annotations } = metadata.annotations ?? {};
  const labels = { ...metadata.labels };
  if (mark !== undefined) delete labels[MANAGED_BY];
  return { labels, annotations };
}
