/** Nothing is created, updated or pruned for an item while it `waits`. What still is as it is wanted goes on being repaired. */
export interface ItemStage {
  name: string;
  waits: boolean;
  /** @internal It is given an earlier version until its stage begins. Default: false. */
  isBehind?: boolean;
}

/** The key in `stages` that holds for an item. An item that is no longer listed has one too, so its pruning can wait. */
export const stageKeyOf = (item = ""): string => item.split("/", 1)[0] ?? "";
