/** The group and version of all Meshwright's own kinds. */
export const MESHWRIGHT_API = { group: "meshwright.dev", version: "v1alpha1" } as const;
