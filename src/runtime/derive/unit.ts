import type { Result } from "../api/controller.js";
import { isRemote } from "../api/kind.js";
import { asRef } from "../api/output.js";
import { describeRef } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import { Computation, LOADING, type Stage, type Unknown } from "../graph.js";
import { typeOfRef, Wishes } from "../plan/wishes.js";
import type { Parent } from "./parent.js";
import { checkResult } from "./result-check.js";

/** One derivation of one parent, and what its latest run asked for. */
export class Unit<R extends Result = Result> {
  readonly computation: Computation;
  readonly wishes: Wishes;
  /** The latest result, less what the planner holds. */
  result?: R;
  unknown?: Unknown;
  /** Whether it may want objects that it has not named. */
  private vague = false;

  constructor(
    private readonly parent: Parent,
    readonly item: string,
    stage: Stage,
    private readonly derive: (read: Reader, self: Computation) => R,
    private readonly onResult?: (result: R | undefined) => void,
  ) {
    const { inputs, planner } = parent.runner;
    this.wishes = new Wishes(planner, parent, item);
    this.computation = new Computation(inputs.world.graph, stage, (self) => this.run(self));
    this.become(undefined, LOADING);
    this.computation.invalidate();
  }

  dispose(): void {
    this.computation.dispose();
    this.wishes.replace({});
    this.become(undefined, undefined);
  }

  private run(self: Computation): boolean {
    const { runner, key } = this.parent;
    const scope = { controller: runner.name, owner: key, item: this.item, declared: runner.declaredReads };
    const { value, unknown } = runner.inputs.evaluate(self, (read) => this.checked(this.derive(read, self)), scope);
    runner.observer.derived?.(runner.name);
    if (value) this.wishes.replace(value, (output) => this.parent.commonMetadataFor(output));
    else this.wishes.suspend();
    this.become(value && { ...value, objects: undefined }, unknown);
    this.onResult?.(value);
    return !unknown;
  }

  private checked(result: R): R {
    const { declaredWrites, controller } = this.parent.runner;
    const mayWrite = (type: string, cluster = ""): boolean =>
      declaredWrites.has(type) || (isRemote(cluster) && controller.connect !== undefined);
    checkResult(result);
    const seen = new Set<string>();
    for (const output of result.objects || []) {
      const { kind, object, needs } = output;
      const address = `${kind.type}|${object.metadata.namespace}|${object.metadata.name}`;
      if (!mayWrite(kind.type, kind.cluster)) throw new Error(`${kind.kind} is not among the controller's writes`);
      if (seen.has(address)) throw new Error(`${describeRef(asRef(output))} is returned twice`);
      seen.add(address);
      const stray = (needs || []).map(asRef).find((need) => !declaredWrites.has(typeOfRef(need)));
      if (stray) throw new Error(`${describeRef(stray)} is needed, but its kind is not among the controller's writes`);
    }
    return result;
  }

  private become(result: R | undefined, unknown: Unknown | undefined): void {
    const { tally, runner, key } = this.parent;
    const fateChanged = unknown !== this.unknown || (result?.keep === true) !== (this.result?.keep === true);
    // A suspended derivation goes on holding what it last listed.
    const vague = unknown ? this.vague || !(this.result ?? this.unknown) : result?.keep === true;
    tally.result(this.result, -1);
    tally.result(result, 1);
    tally.unknown += Number(!!unknown) - Number(!!this.unknown);
    this.parent.record(outcomeOf(this.unknown), outcomeOf(unknown), false);
    runner.noteVague(Number(vague) - Number(this.vague));
    Object.assign(this, { result, unknown, vague });
    if (fateChanged) runner.planner.reviewOwned(key, this.item);
  }
}

export const outcomeOf = (unknown: Unknown | undefined): Unknown["problem"] | "loading" =>
  unknown && (unknown.problem ?? "loading");
