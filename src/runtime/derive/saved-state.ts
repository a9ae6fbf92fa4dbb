import type { ZodType } from "zod";
import type { ObjectName } from "../../kube/objects.js";
import { ConfigMap } from "../api/core-kinds.js";
import { refTo, type Problem } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import { BOOKKEEPING, STATE_PART, type Owner } from "../plan/claim.js";
import { ownerKey } from "../plan/mark.js";
import type { Planner } from "../plan/planner.js";
import type { Target } from "../plan/target.js";
import { Wishes } from "../plan/wishes.js";
import { equal, generatedName } from "../values.js";
import { layOut, partsOf, textOf, type Layout } from "./state-format.js";

/** What one owner remembers, in a ConfigMap of the operator's namespace. A restore from backup drops status. */
export class SavedState<State> {
  /** Set while what is stored cannot be read. That is left alone, since a later release may have written it. */
  damage?: Problem;
  private readonly name: { namespace: string; name: string };
  private readonly wishes: { head: Wishes; parts: Wishes };
  /** Outlives the ConfigMap, so that deleting or damaging it loses nothing while the operator runs. */
  private stored?: { data: unknown; text: string; value: State };
  private wanted?: { text: string; value: State; layout: Layout };

  constructor(
    private readonly planner: Planner,
    private readonly owner: Owner,
    private readonly schema: ZodType<State>,
    namespace: string,
  ) {
    const { operator, instance } = planner.identity;
    this.name = { namespace, name: generatedName([operator, owner.controller, owner.parent], instance) };
    this.wishes = { head: new Wishes(planner, owner, BOOKKEEPING), parts: new Wishes(planner, owner, STATE_PART) };
  }

  get target(): Target | undefined {
    return this.wishes.head.claims[0]?.target;
  }

  /** Whether there was a state that this process has never seen. */
  get isLost(): boolean {
    return this.damage !== undefined && this.stored === undefined;
  }

  /** The latest state that may have been acted on. One that is still waiting to be stored cannot have been. */
  read(read: Reader): State | undefined {
    this.load(read);
    const wentOnWithout = this.owner.goesOnWithoutState && (this.damage || this.target?.troubled);
    return ((wentOnWithout && this.wanted) || this.stored)?.value;
  }

  /** Without a state, what was saved stays. */
  save(state: State | undefined): void {
    const value = state ?? this.stored?.value;
    const text = equal(value, this.stored?.value) ? this.stored?.text : JSON.stringify(value);
    if (text === undefined || value === undefined) this.wanted = undefined;
    else if (text !== this.wanted?.text) this.wanted = { text, value, layout: layOut(text, this.name) };
    const layout = this.damage ? undefined : this.wanted?.layout;
    this.wishes.parts.replace({ objects: layout?.parts });
    this.wishes.head.replace({ objects: layout && [layout.head] });
    this.owner.state = this.target;
  }

  suspend(): void {
    for (const wishes of Object.values(this.wishes)) wishes.suspend();
  }

  dispose(): void {
    for (const wishes of Object.values(this.wishes)) wishes.replace({});
  }

  private load(read: Reader): void {
    const dataAt = (name: ObjectName): Record<string, string> | undefined => {
      const object = read.output(ConfigMap, name);
      return object && read.ownerOf(ConfigMap, object) && (object.data ?? {});
    };
    // A parent that comes from another instance brings that one's state along.
    const inherited = this.planner.targets.marked.get(ownerKey(this.owner))?.get(BOOKKEEPING) ?? [];
    const at = [this.name, ...[...inherited].map(({ name }) => name)].find(dataAt);
    const head = at && dataAt(at);
    const wasDamaged = this.damage;
    this.damage = undefined;
    if (!head) {
      if (wasDamaged && this.wanted) this.stored = { ...this.wanted, data: undefined };
      return;
    }
    const parts = partsOf(head).map((name) => dataAt({ namespace: at.namespace, name }));
    // A part that was deleted is restored from memory like any other output.
    if (equal(head, this.stored?.data)) return;
    try {
      const text = textOf(head, parts);
      this.stored = { data: head, text, value: this.schema.parse(JSON.parse(text)) };
    } catch {
      this.damage = wasDamaged ?? {
        severity: "Error",
        reason: "StateUnreadable",
        object: refTo(ConfigMap, at),
        message: "The saved state is damaged, or comes from a later release",
        remedy: "Restore the ConfigMap from a backup, or delete it to go on without what it held.",
      };
    }
  }
}
