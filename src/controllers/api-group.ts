/** What all Meshwright's own kinds have in common. No controller reads the status of another's parents. */
export const MESHWRIGHT_API = { group: "meshwright.dev", version: "v1alpha1", ignoreStatus: true } as const;
