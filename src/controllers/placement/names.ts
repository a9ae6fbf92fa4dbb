// How objects and their types are named in keys and messages.
import { groupOf, nameKey, type ApiResource, type KubeObject, type ObjectName } from "../../runtime/index.js";

export interface TypedName extends ObjectName {
  type: ApiResource;
}

/** As in `apps/Deployment`, or `/Secret`. */
export const groupKindOf = ({ apiVersion, kind }: KubeObject): string => `${groupOf(apiVersion)}/${kind}`;

/** As in `apps/deployments/shop/web`. */
export const resourceKey = (object: TypedName): string =>
  `${object.type.group}/${object.type.plural}/${nameKey(object)}`;

/** As in `Deployment shop/web`. */
export const describeObject = (object: TypedName): string => `${object.type.kind} ${nameKey(object)}`;
