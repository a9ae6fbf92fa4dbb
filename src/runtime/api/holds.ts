// The settings of the brake, and what it stores. The record is stored: fields may be added, but never change meaning.
import * as z from "zod";

export interface BrakeSettings {
  /** For how long a mass deletion is held. Zero turns the brake off. */
  holdMs: number;
  /** Deletions are a mass when they are more than this many objects, and more than this share of what there was. */
  above: number;
  share: number;
}

export const DEFAULT_BRAKE: BrakeSettings = { holdMs: Infinity, above: 10, share: 0.5 };

export const DELETIONS_HELD = "DeletionsHeld";

/** A mass deletion names this many of its objects, to tell after a restart whether it has been undone. */
export const MAX_WITNESSES = 3;

/** What cannot be counted again later. It does not grow with the number of deletions. */
const mass = z.object({
  /** How much there was, and how much of that had gone before the hold began. */
  of: z.number(),
  before: z.number(),
  /** When its time began to run, in milliseconds since the epoch, and how many deletions it had then. */
  since: z.number(),
  count: z.number(),
  /** Whether an edit of the parent may have been the cause. */
  isEdited: z.boolean(),
  /** The addresses of a few of its objects. */
  witnesses: z.array(z.string()),
});

const hold = z.object({
  mass: mass.optional(),
  /** What may go and has not gone yet: each address, with the id of its loss. Without an id, any loss there may go. */
  approved: z.array(z.union([z.tuple([z.string(), z.string()]), z.tuple([z.string()])])),
  /** The token that has been used, for as long as an annotation holds it. */
  usedToken: z.string().optional(),
});

export type Mass = z.infer<typeof mass>;
export type HoldRecord = z.infer<typeof hold>;

/** Format 2 listed every held deletion. */
const holdOfFormat2 = z
  .object({
    mass: z.object({ of: z.number(), before: z.number() }).optional(),
    entries: z.array(
      z.tuple([z.string(), z.object({ since: z.number(), count: z.number(), isReleased: z.boolean().optional() })]),
    ),
  })
  .transform(({ mass, entries }): HoldRecord => {
    const held = entries.filter(([, { isReleased }]) => !isReleased);
    const since = held.reduce((latest, [, entry]) => Math.max(latest, entry.since), 0);
    const count = held.reduce((sum, [, entry]) => sum + entry.count, 0);
    const witnesses = held.slice(0, MAX_WITNESSES).map(([address]) => address);
    const approved = entries.filter(([, { isReleased }]) => isReleased).map(([address]): [string] => [address]);
    return { mass: mass && { ...mass, since, count, isEdited: true, witnesses }, approved };
  });

/** One controller's holds, by parent. */
export const holdsSchema = z.object({ parents: z.array(z.tuple([z.string(), z.union([hold, holdOfFormat2])])) });

export type Holds = z.infer<typeof holdsSchema>;
