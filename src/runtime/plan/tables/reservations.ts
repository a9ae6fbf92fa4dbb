import type { AnyObject } from "../../../kube/objects.js";
import { at, type Clock } from "../../../kube/time.js";
import { idOf, type ParentId } from "../../api/mark.js";
import type { Reserved } from "../../api/reader.js";
import { Table, UNTRACKED, type Tracker } from "../../graph.js";
import { setOrDelete } from "../../values.js";
import { ownerIn, liveIn, type Place } from "./sightings.js";

type Reservation = Reserved<AnyObject> & { parent: ParentId };

/**
 * What deleted parents had. A GitOps tool may prune a parent and apply it again, and whoever was waiting for its
 * place must not slip in between. A reservation runs its time even if the parent returns, so that it is first in line.
 */
export class Reservations {
  private readonly byAddress = new Table<string, Reservation>();
  private readonly byType = new Table<string, Map<string, Reservation>>();

  constructor(
    private readonly clock: Clock,
    private readonly graceMs: number,
  ) {}

  parentAt(address: string, reader: Tracker): ParentId | undefined {
    return this.byAddress.get(address, reader)?.parent;
  }

  ofType(type: string, reader: Tracker): Reserved<AnyObject>[] {
    return [...(this.byType.get(type, reader)?.values() ?? [])];
  }

  /** Call as a parent goes, with what bears its mark. */
  reserve(places: readonly Place[]): void {
    if (this.graceMs === 0 || places.length === 0) return;
    const until = this.clock.now() + this.graceMs;
    for (const place of places) {
      const live = liveIn(place.sighting);
      if (live?.is !== "ours" || live.mark.shared) continue;
      this.set(place, { object: live.object, owner: ownerIn(live.mark), parent: idOf(live.mark), until });
    }
    at(this.clock, until, () => {
      for (const place of places)
        if (this.byAddress.get(place.address, UNTRACKED)?.until === until) this.set(place, undefined);
    });
  }

  private set({ address, kind: { type } }: Place, reservation: Reservation | undefined): void {
    this.byAddress.set(address, reservation);
    const ofType = this.byType.get(type, UNTRACKED) ?? new Map<string, Reservation>();
    setOrDelete(ofType, address, reservation);
    this.byType.set(type, ofType.size > 0 ? ofType : undefined);
    this.byType.touch(type);
  }
}
