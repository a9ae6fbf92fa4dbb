import { nameKey } from "../../kube/objects.js";
import { UNTRACKED } from "../graph.js";
import { bump, equal } from "../values.js";
import type { Step } from "./facts.js";
import type { Planner } from "./planner.js";
import { liveIn, markIn } from "./tables/sightings.js";

/** What a fresh count or a fresh decision contradicts. */
export function* planFaults(planner: Planner, isWithWriter: (step: Step) => boolean): Iterable<string> {
  const { tables, decisions, outcomes, gate } = planner;
  const { sightings, demands, order } = tables;
  const asked = [...demands.all()];
  const places = [...sightings.places()];
  const claims = asked.flatMap((one) => one.claims);
  if (!outcomes.addsUp(claims)) yield "the totals of objects do not add up";
  if (!outcomes.workloads.addsUp(claims)) yield "the totals of workloads do not add up";

  const mentions = new Map<string, number>();
  const claimed = new Map<string, number>();
  for (const { address } of claims) bump(claimed, address, 1);
  for (const { claims, kept, removals } of asked) {
    for (const address of [...kept, ...[...claims, ...removals].flatMap(({ needs }) => needs)])
      bump(mentions, address, 1);
  }
  for (const address of claimed.keys()) if (!sightings.place(address)) yield `${address} is claimed, and not followed`;
  const needed = new Set(places.flatMap(({ address }) => order.needsOf(address)));

  for (const place of places) {
    const { address, kind, name, sighting } = place;
    const decision = decisions.at(address);
    const wanted = demands.at(address);
    const live = liveIn(sighting);
    const watched = sightings.feedOf(kind.type, UNTRACKED)?.store.objects.get(nameKey(name));
    const mark = markIn(sighting);
    if (watched !== (live?.isWatched ? live.object : undefined)) yield `${address} is not what the watch shows`;
    if (mark && !sightings.markedWith(mark, mark.item ?? "", UNTRACKED).some(({ object }) => object === live?.object)) {
      yield `${address} is not filed under its mark`;
    }
    if (wanted.claims.length !== (claimed.get(address) ?? 0)) yield `the claims on ${address} are miscounted`;
    if (wanted.mentions !== (mentions.get(address) ?? 0)) yield `the mentions of ${address} are miscounted`;
    if (order.isNeeded(address) !== needed.has(address)) yield `those that need ${address} are miscounted`;
    if (!decision?.verdict) yield `${address} was never decided`;
    else if (!gate.isRunning(address)) {
      const was = decision.verdict;
      const is = decisions.verdictOn(place, decision, UNTRACKED);
      const gist = ({ standing, action }: typeof was): string => `${standing}, ${action?.purpose ?? "no action"}`;
      if (!equal({ ...was, threw: undefined }, { ...is, threw: undefined })) {
        yield `a change to ${address} was missed: it was decided as ${gist(was)}, and is ${gist(is)}`;
      }
      const step = gate.stepAt(address);
      if (step && !gate.has(step) && !isWithWriter(step)) yield `the step for ${address} is lost`;
    }
  }
}
