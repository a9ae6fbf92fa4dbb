import type { ZodType } from "zod";
import { ConfigMap } from "../api/core-kinds.js";
import { output, type Output } from "../api/output.js";
import { refTo } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import { Unknown } from "../graph.js";
import { BOOKKEEPING, type Owner } from "../plan/claim.js";
import type { Planner } from "../plan/planner.js";
import type { Target } from "../plan/target.js";
import { Wishes } from "../plan/wishes.js";
import { equal, generatedName } from "../values.js";

const KEY = "state.json";

/** What one owner remembers, in a ConfigMap of the operator's namespace. A restore from backup drops status. */
export class SavedState<State> {
  private readonly name: { namespace: string; name: string };
  private readonly wishes: Wishes;
  /** Outlives the ConfigMap, so that deleting it loses nothing while the operator runs. */
  private saved?: { text: string; value: State };

  constructor(
    private readonly planner: Planner,
    private readonly owner: Owner,
    private readonly schema: ZodType<State>,
    namespace: string,
  ) {
    const { operator, instance } = planner.identity;
    this.name = { namespace, name: generatedName([operator, owner.controller, owner.parent], instance) };
    this.wishes = new Wishes(planner, owner, BOOKKEEPING);
  }

  get target(): Target | undefined {
    return this.wishes.claims[0]?.target;
  }

  /** The state as last stored. One that was derived but never stored cannot have been acted on. */
  read(read: Reader): State | undefined {
    const object = read.output(ConfigMap, this.name);
    const text = object && read.ownerOf(ConfigMap, object) ? object.data?.[KEY] : undefined;
    if (text === undefined || text === this.saved?.text) return this.saved?.value;
    try {
      this.saved = { text, value: this.schema.parse(JSON.parse(text)) };
      return this.saved.value;
    } catch {
      throw new Unknown({
        severity: "Error",
        reason: "StateUnreadable",
        object: refTo(ConfigMap, this.name),
        message: "The saved state is damaged, or comes from a later release",
        remedy: "Restore the ConfigMap from a backup, or delete it to start afresh.",
      });
    }
  }

  /** Without a state, what was saved stays. */
  save(state: State | undefined): void {
    const text = state === undefined || equal(state, this.saved?.value) ? this.saved?.text : JSON.stringify(state);
    const objects: Output[] =
      text === undefined ? [] : [output(ConfigMap, { metadata: this.name, data: { [KEY]: text } })];
    this.wishes.replace({ objects });
    this.owner.state = this.target;
  }

  suspend(): void {
    this.wishes.suspend();
  }

  dispose(): void {
    this.wishes.replace({});
  }
}
