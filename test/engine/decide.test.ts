import { describe, expect, it } from "vitest";
import { addressOf } from "../../src/runtime/api/mark.js";
import { ConfigMap, output, refTo } from "../../src/runtime/index.js";
import { Claim } from "../../src/runtime/plan/claim.js";
import { decide } from "../../src/runtime/plan/object/decide.js";
import { Guard, Route } from "./fixture.js";

const name = { namespace: "n", name: "x" };
const GUARD = addressOf(Guard.type, name);
const problem = { severity: "Error", reason: "Rejected", message: "", remedy: "" };

function claim({ parent = "web", born = "2020", rule = "a", state = undefined, ...options } = {}) {
  const owner = {
    controller: "apps",
    parent,
    metadata: { name: parent, creationTimestamp: born },
    deletion: "Delete",
    state,
  };
  const wish = output(Route, { metadata: name, spec: { rule } }, options);
  return new Claim({ operator: "op", instance: "one" }, owner as never, "", addressOf(Route.type, name), wish);
}

const [plain, guarded, shared] = [claim(), claim({ needs: [refTo(Guard, name)] }), claim({ shared: true })];
const ours = (by = plain, change = {}, mark = {}) => ({
  is: "ours",
  object: { ...by.desired, ...change },
  mark: { ...by.mark, ...mark },
});
const foreign = (rest = {}) => ({
  is: "foreign",
  object: { ...plain.output.object, metadata: { ...name, uid: "u", generation: 1 } },
  ...rest,
});
const absent = (by: string) => ({ is: "absent", by });
const unseen = { seen: absent("label watch"), edited: new Set(["apps|web"]) };
const edited = { spec: { rule: "theirs" } };
const terminating = { metadata: { ...plain.desired.metadata, deletionTimestamp: "now" } };
const guard = (standing: string, rest = {}) => ({
  neighbours: new Map([[GUARD, { standing, isClaimed: true, ...rest }]]),
});
const failed = (attempt?: unknown) => ({ history: { failure: { problem, attempt, count: 1, retryAt: 0 } } });
const removal = (metadata = {}, needs = []) => ({
  removal: { owner: plain.owner, judged: { metadata: { uid: "u", generation: 1, ...metadata } }, needs },
});

const recreating = claim({ rule: "b", onImmutable: "Recreate" });
const immutable = {
  seen: ours(),
  claims: [recreating],
  history: { failure: { problem: { ...problem, reason: "ImmutableField" }, attempt: recreating } },
};

const CALM = {
  kind: Route,
  name,
  history: {},
  wasLost: false,
  claims: [],
  isNamed: false,
  keepers: new Set(),
  needs: [],
  isNeeded: false,
  neighbours: new Map(),
  isLost(address: string) {
    return this.neighbours.get(address)?.standing === "lost";
  },
  fate: { is: "unwanted" },
  isClusterKept: false,
  areOutputsKnown: true,
  areWishesKnown: true,
  suspended: new Set(),
  waiting: new Set(),
  edited: new Set(),
  holdsDeletions: false,
  isDoor: false,
  isParentGone: false,
  hasSucceeded: () => false,
  doubtedControllers: new Set(),
  doubtedAddresses: new Set(),
  unrecordedBy: new Set(),
};

/** `decide` turns an exception into a verdict that does nothing, which would pass for many a right answer. */
function verdictOn(facts: object) {
  const verdict = decide({ ...CALM, ...facts } as never);
  if (verdict.threw) throw verdict.threw.error;
  return verdict;
}

/** The action or else the outcome, and the standing. */
function gist(facts: object) {
  const { action, outcome, standing, cleanup } = verdictOn(facts);
  const said = cleanup ?? outcome;
  return `${action?.purpose ?? (typeof said === "string" ? said : said.reason)}, ${standing}`;
}
const table = (rows: [string, object, string][]) =>
  it.each(rows)("%s", (_, facts, expected) => expect(gist(facts)).toBe(expected));

describe("what is not known", () =>
  // prettier-ignore
  table([
    ["a watch that is loading", { seen: { is: "loading" }, claims: [plain] }, "loading, pending"],
    ["a watch that fails", { seen: { is: "unreadable", problem }, claims: [plain] }, "Rejected, pending"],
    ["a kind without its CRD", { seen: { is: "unreadable", problem, lacksCrd: true } }, "Rejected, lost"],
    ["a doubted object", { seen: { is: "doubted", last: ours() } }, "read, pending"],
    ["one that was lost, and cannot be read", { seen: { is: "doubted" }, wasLost: true, ...failed() }, "read, lost"],
    ["one that left the watch", { seen: absent("departure") }, "read, pending"],
    ["a needed one that a watch lacks", { seen: absent("full watch"), isNeeded: true }, "read, pending"],
    ["a needed one that a read lacks", { seen: absent("read"), isNeeded: true }, "inStep, lost"],
    ["a needed one that looks foreign", { seen: foreign(), isNeeded: true }, "read, pending"],
    ["a needed one that is foreign", { seen: foreign({ isConfirmed: true }), isNeeded: true }, "inStep, lost"],
    ["a needed one of another instance", { seen: foreign({ isConfirmed: true, otherMark: {} }), isNeeded: true }, "inStep, pending"],
  ]));

describe("a claim", () =>
  // prettier-ignore
  table([
    ["looks before it creates", { seen: absent("label watch"), claims: [plain] }, "read, pending"],
    ["creates at once for a new or edited parent", { ...unseen, claims: [plain] }, "create, pending"],
    ["but looks if something needs the object", { ...unseen, claims: [plain], isNeeded: true }, "read, pending"],
    ["or if ours has just gone from the watch", { ...unseen, claims: [plain], seen: absent("departure") }, "read, pending"],
    ["or in a member cluster", { ...unseen, claims: [plain], kind: { ...Route, cluster: "west" } }, "read, pending"],
    ["or if another's object may do", { ...unseen, claims: [claim({ adopt: { elseAccept: true } })] }, "read, pending"],
    ["creates once it has looked", { seen: absent("read"), claims: [plain] }, "create, pending"],
    ["creates where the watch shows all", { seen: absent("full watch"), claims: [plain] }, "create, pending"],
    ["restores without looking", { seen: absent("departure"), claims: [plain], fulfilled: plain }, "repair, pending"],
    ["is in step", { seen: ours(), claims: [plain] }, "inStep, accepted"],
    ["updates", { seen: ours(), claims: [claim({ rule: "b" })] }, "update, pending"],
    ["never updates with createOnly", { seen: ours(), claims: [claim({ rule: "b", createOnly: true })] }, "inStep, accepted"],
    ["repairs", { seen: ours(plain, edited), claims: [plain], fulfilled: plain }, "repair, pending"],
    ["is lost when a repair fails", { seen: ours(plain, edited), claims: [plain], ...failed() }, "update, lost"],
    ["is not lost when an update fails", { seen: ours(), claims: [claim({ rule: "b" })], ...failed() }, "update, pending"],
    ["waits for a deletion to end", { seen: ours(plain, terminating), claims: [plain] }, "Terminating, lost"],
    ["leaves a foreign object", { seen: foreign(), claims: [plain] }, "Conflict, lost"],
    ["adopts one", { seen: foreign(), claims: [claim({ adopt: true })] }, "adopt, pending"],
    ["asks before it adopts", { seen: foreign(), claims: [claim({ adopt: () => false })] }, "Conflict, lost"],
    ["accepts one", { seen: foreign(), claims: [claim({ adopt: { elseAccept: true } })] }, "inStep, accepted"],
    ["adopts rather than accepts", { seen: foreign(), claims: [claim({ adopt: { when: true, elseAccept: true } })] }, "adopt, pending"],
    ["adopts from another instance if it may", { seen: foreign({ otherMark: {} }), claims: [claim({ adopt: { when: true, fromOtherInstances: true } })] }, "adopt, pending"],
    ["adopts nothing from another instance", { seen: foreign({ otherMark: {} }), claims: [claim({ adopt: true })] }, "Conflict, lost"],
    ["shares with another instance", { seen: foreign({ otherMark: { shared: true } }), claims: [shared] }, "inStep, accepted"],
    ["gives nothing up while its parent's former instance has it", { seen: foreign({ otherMark: { ...plain.mark, instance: "two" } }), claims: [plain] }, "Conflict, pending"],
    ["creates no Job while it is not known whether that has run", { seen: absent("read"), claims: [plain], hasSucceeded: () => "loading" }, "loading, pending"],
    ["makes anew what cannot be changed", immutable, "recreate, pending"],
    ["unless something needs it", { ...immutable, isNeeded: true }, "update, pending"],
    ["waits for the ledger", { seen: absent("read"), claims: [plain], unrecordedBy: new Set(["apps"]) }, "pending, pending"],
  ]));

it("an adopt that throws is its controller's failure, and nothing is written", () => {
  const error = new Error("asked to");
  const adopt = () => {
    throw error;
  };
  const verdict = decide({ ...CALM, seen: foreign(), claims: [claim({ adopt })] } as never);
  expect(verdict).toEqual({
    standing: "pending",
    outcome: expect.objectContaining({ reason: "DerivationFailed" }),
    threw: { controller: "apps", error },
  });
});

describe("a contest", () => {
  const [older, rival] = [
    claim({ parent: "old", born: "2010", rule: "b" }),
    claim({ parent: "new", born: "2025", rule: "c" }),
  ];
  it.each([
    ["the holder stays", { seen: ours(), claims: [older, plain] }, plain],
    ["the oldest creates", { seen: absent("read"), claims: [rival, older, plain] }, older],
    ["the oldest follows a holder that has let go", { seen: ours(), claims: [rival, older] }, older],
    ["nobody displaces one that keeps all", { seen: ours(), claims: [older], fate: { is: "kept" } }, undefined],
    ["nor one that keeps it by name", { seen: ours(), claims: [older], keepers: new Set(["apps|web"]) }, undefined],
    [
      "nor one that shares it, by wanting it alone",
      { seen: ours(shared), claims: [older], fate: { is: "kept" } },
      undefined,
    ],
    ["nor one that is loading", { seen: ours(), claims: [older], fate: { is: "loading" } }, undefined],
    [
      "nor one that has gone to another instance",
      { seen: ours(), claims: [older], fate: { is: "ceded", to: "two" } },
      undefined,
    ],
  ])("%s", (_, facts, winner) => expect(verdictOn(facts).winner).toBe(winner));
});

describe("order", () => {
  const route = { seen: ours(guarded), needs: [GUARD] };
  const fresh = { seen: absent("read"), claims: [guarded] };
  const saving = (isRequired: boolean) => ({
    seen: absent("read"),
    claims: [claim({ state: { address: GUARD, isRequired } })],
  });
  const later = { seen: absent("read"), claims: [claim({ after: [refTo(Guard, name)] })] };
  const needsHealthy = [refTo(Guard, name)];
  const ailing = guard("accepted", { health: { is: "failed", message: "" } });
  const revoking = { seen: ours(), claims: [claim({ rule: "b", revokes: true })] };
  // prettier-ignore
  table([
    ["a need comes first", { ...fresh, ...guard("pending") }, "pending, pending"],
    ["and then the rest", { ...fresh, ...guard("accepted") }, "create, pending"],
    ["unless the need's watch is doubted", { ...fresh, ...guard("accepted"), doubtedAddresses: new Set([GUARD]) }, "pending, pending"],
    ["or the need is another parent's", { ...fresh, ...guard("accepted", { refused: new Set(["apps|web"]) }) }, "blocked, lost"],
    ["a troubled need blocks", { ...fresh, ...guard("pending", { isTroubled: true }) }, "blocked, lost"],
    ["a lost need withdraws what is claimed", { ...route, claims: [guarded], ...guard("lost") }, "withdraw, lost"],
    ["and what is kept, whatever is doubted", { ...route, fate: { is: "kept" }, doubtedControllers: new Set(["apps"]), ...guard("lost") }, "withdraw, lost"],
    ["but first what needs that", { ...route, claims: [guarded], isNeeded: true, ...guard("lost") }, "pending, lost"],
    ["after waits for what is claimed", { ...later, ...guard("pending") }, "pending, pending"],
    ["only until it exists", { ...later, ...guard("pending", { exists: "ours" }) }, "create, pending"],
    ["and not for what nobody wants", later, "create, pending"],
    ["state comes first", { ...saving(false), ...guard("pending") }, "pending, pending"],
    ["state that fails blocks", { ...saving(true), ...guard("pending", { isTroubled: true }) }, "blocked, lost"],
    ["unless the controller goes on without", { ...saving(false), ...guard("pending", { isTroubled: true }) }, "create, pending"],
    ["an ailing need holds an update back", { seen: ours(), claims: [claim({ rule: "b", needsHealthy })], ...ailing }, "WaitsForHealth, pending"],
    ["but not an urgent one", { seen: ours(), claims: [claim({ rule: "b", needsHealthy, urgent: true })], ...ailing }, "update, pending"],
    ["a saved state outlives a lost part", { seen: ours(guarded, {}, { item: "@state" }), needs: [GUARD], fate: { is: "kept" }, ...guard("lost") }, "inStep, accepted"],
    ["a revocation that fails removes the object", { ...revoking, ...failed() }, "withdraw, lost"],
    ["and if that fails, is tried again", { ...revoking, ...failed("withdraw") }, "update, lost"],
    ["as it is while something needs the object", { ...revoking, ...failed(), isNeeded: true }, "update, lost"],
  ]);

  it("a parent is told of a withdrawal that waits, though it does not claim the object", () => {
    const { action, cleanup } = verdictOn({ ...route, fate: { is: "kept" }, isNeeded: true, ...guard("lost") });
    expect([action, cleanup]).toEqual([undefined, "pending"]);
  });
});

describe("for a suspended parent", () => {
  const suspended = new Set(["apps|web"]);
  const missing = { suspended, seen: absent("read") };
  const existing = { suspended, seen: ours() };
  const active = (rule: string) => claim({ parent: "active", born: "2025", rule });
  // prettier-ignore
  table([
    ["nothing is created", { ...missing, claims: [plain] }, "blocked, lost"],
    ["whatever else it waits for", { ...missing, claims: [claim({ needsHealthy: [refTo(Guard, name)] })], ...guard("accepted") }, "WaitsForHealth, lost"],
    ["nor updated", { ...existing, claims: [claim({ rule: "b" })] }, "blocked, pending"],
    ["nor repaired", { suspended, seen: ours(plain, edited), claims: [plain], fulfilled: plain }, "blocked, lost"],
    ["nor pruned", existing, "blocked, pending"],
    ["nor removed", { suspended, seen: foreign(), ...removal() }, "blocked, pending"],
    ["but is read", { suspended, seen: { is: "doubted" }, ...removal() }, "read, pending"],
    ["what is urgent is written", { ...existing, claims: [claim({ rule: "b", urgent: true })] }, "update, pending"],
    ["without waiting for the state", { ...missing, claims: [claim({ urgent: true, state: { address: GUARD } })], ...guard("pending") }, "create, pending"],
    ["and so is what revokes", { ...existing, claims: [claim({ rule: "b", revokes: true })] }, "update, pending"],
    ["a door is pruned", { ...existing, isDoor: true }, "prune, pending"],
    ["what has lost its need is withdrawn", { suspended, seen: ours(guarded), claims: [guarded], needs: [GUARD], ...guard("lost") }, "withdraw, lost"],
    ["what an active parent wants too is written", { ...missing, claims: [plain, active("a")] }, "create, pending"],
    ["not if that one wants other content", { ...missing, claims: [plain, active("b")] }, "blocked, lost"],
  ]);
});

describe("before its stage", () => {
  const waiting = { has: () => true };
  // prettier-ignore
  table([
    ["an object is not updated", { waiting, seen: ours(), claims: [claim({ rule: "b" })] }, "blocked, pending"],
    ["nor pruned", { waiting, seen: ours() }, "blocked, pending"],
    ["but is repaired", { waiting, seen: ours(plain, edited), claims: [plain], fulfilled: plain }, "repair, pending"],
  ]);
});

describe("what a deleted parent had", () => {
  const reservedFor = { controller: "apps", parent: "web" };
  const rival = claim({ parent: "old", born: "2010", rule: "b" });
  const orphaned = (isGraceOver: boolean) => ({ fate: { is: "orphaned", isGraceOver } });
  // prettier-ignore
  table([
    ["is not created by a rival", { reservedFor, seen: absent("read"), claims: [rival] }, "Conflict, lost"],
    ["is pruned as if no rival were waiting", { reservedFor, seen: ours(), claims: [rival] }, "prune, pending"],
    ["and without a place in the removal order", { reservedFor, seen: ours(), claims: [rival], awaitsEarlier: true }, "prune, pending"],
    ["is not overwritten during the grace", { seen: ours(), claims: [rival], ...orphaned(false) }, "Conflict, pending"],
    ["but after it", { seen: ours(), claims: [rival], ...orphaned(true) }, "update, pending"],
    ["serves another who wants the same", { reservedFor, seen: ours(), claims: [claim({ parent: "other" })] }, "inStep, accepted"],
    ["is not reserved if it was shared", { reservedFor, seen: ours(shared), claims: [rival] }, "update, pending"],
  ]);

  it("goes back to that parent, ahead of an older rival", () => {
    const { winner, action } = verdictOn({ reservedFor, seen: absent("read"), claims: [rival, plain] });
    expect(winner).toBe(plain);
    expect(action?.purpose).toBe("create");
  });
});

describe("an object that nobody claims", () =>
  // prettier-ignore
  table([
    ["is pruned", { seen: ours() }, "prune, pending"],
    ["not twice", { seen: ours(plain, terminating) }, "inStep, lost"],
    ["and is reported if that does not end", { seen: ours(plain, terminating), rank: { position: 1 }, stuck: problem }, "Rejected, lost"],
    ["not while its parent loads", { seen: ours(), fate: { is: "loading" } }, "inStep, pending"],
    ["not if its parent keeps it", { seen: ours(), fate: { is: "kept" } }, "inStep, accepted"],
    ["not if its parent released it", { seen: ours(), fate: { is: "released" } }, "inStep, accepted"],
    ["not if it is ceded", { seen: ours(), fate: { is: "ceded", to: "two" } }, "inStep, accepted"],
    ["not if a wish names it", { seen: ours(), isNamed: true }, "inStep, accepted"],
    ["not if it is retained", { seen: ours(plain, {}, { deletion: "Never" }) }, "inStep, accepted"],
    ["not from a kept cluster", { seen: ours(), isClusterKept: true }, "inStep, accepted"],
    ["not if it asks to be kept in a member cluster", { seen: ours(plain, { metadata: { annotations: { "helm.sh/resource-policy": "keep" } } }), kind: { ...Route, cluster: "far" } }, "inStep, accepted"],
    ["not before those that must go first", { seen: ours(), rank: { position: 1 }, awaitsEarlier: true }, "pending, pending"],
    ["not while it is needed", { seen: ours(), isNeeded: true }, "inStep, pending"],
    ["not while what may need it is unlisted", { seen: ours(), areOutputsKnown: false }, "inStep, pending"],
    ["not while a watch is doubted", { seen: ours(), doubtedControllers: new Set(["apps"]) }, "inStep, pending"],
    ["although another's wishes are unknown", { seen: ours(), areWishesKnown: false }, "prune, pending"],
    ["unless it is shared", { seen: ours(shared), areWishesKnown: false }, "PruningHeld, pending"],
    ["outlives its parent for the grace", { seen: ours(), fate: { is: "orphaned", isGraceOver: false } }, "inStep, accepted"],
    ["is swept after it", { seen: ours(), fate: { is: "orphaned", isGraceOver: true } }, "sweep, pending"],
    ["unless it is needed", { seen: ours(), isNeeded: true, fate: { is: "orphaned", isGraceOver: true } }, "inStep, pending"],
    ["gets its parent's new policy", { seen: ours(), fate: { is: "kept", policy: "Keep" } }, "annotate, accepted"],
    ["gets its heir in another cluster", { seen: ours(), kind: { ...Route, cluster: "far" }, fate: { is: "ceded", to: "two" } }, "annotate, accepted"],
  ]));

describe("someone else's object", () =>
  // prettier-ignore
  table([
    ["is left alone", { seen: foreign() }, "inStep, pending"],
    ["is removed if that is asked", { seen: foreign(), ...removal() }, "remove, pending"],
    ["not if it was made anew", { seen: foreign(), ...removal({ uid: "former" }) }, "inStep, pending"],
    ["not if it has changed", { seen: foreign(), ...removal({ generation: 0 }) }, "inStep, pending"],
    ["not before its successor is in step", { seen: foreign(), ...removal({}, [GUARD]), ...guard("pending") }, "pending, pending"],
    ["not while that one's watch is doubted", { seen: foreign(), ...removal({}, [GUARD]), ...guard("accepted"), doubtedAddresses: new Set([GUARD]) }, "pending, pending"],
    ["not while any is", { seen: foreign(), ...removal(), doubtedControllers: new Set(["apps"]) }, "pending, pending"],
  ]));

describe("what the brake is told", () => {
  const lossOf = (facts: object) => verdictOn({ holdsDeletions: true, ...facts }).loss;
  const orphaned = (isDeleted: boolean) => ({ fate: { is: "orphaned", isGraceOver: true, isDeleted } });

  it("of a door, only if nothing shows how its parent went", () => {
    expect(lossOf({ seen: ours(), isDoor: true, ...orphaned(true) })).toBeUndefined();
    expect(lossOf({ seen: ours(), isDoor: true, ...orphaned(false) })).toMatchObject({ count: 1, isUnexplained: true });
  });

  it("that data goes with a generated value, but not with another key", () => {
    const wish = output(ConfigMap, { metadata: name, data: { a: "1" } });
    const one = new Claim({ operator: "op", instance: "one" }, plain.owner, "", addressOf(ConfigMap.type, name), wish);
    const dropping = (generated: boolean) =>
      lossOf({
        kind: ConfigMap,
        claims: [one],
        seen: ours(one, { data: { b: "2" } }, { keys: ["a", "b"], generated }),
      });
    expect([dropping(true)?.approval, dropping(false)]).toEqual(["data", undefined]);
  });

  it("of no write in a held deletion's place before the object's stage has begun", () => {
    const held = { holdsDeletions: true, seen: ours(), leaving: claim({ rule: "b" }) };
    expect(verdictOn(held).meanwhile?.purpose).toBe("update");
    expect(verdictOn({ ...held, waiting: { has: () => true } }).meanwhile).toBeUndefined();
  });
});

it("takes only our keys out of a ConfigMap in which others have some", () => {
  const seen = {
    is: "ours",
    object: { metadata: name, data: { ours: "1", theirs: "2" } },
    mark: { ...plain.mark, keys: ["ours"] },
  };
  const { write } = verdictOn({ kind: ConfigMap, seen }).action!;
  expect([write.verb, write.object.data]).toEqual(["replace", { theirs: "2" }]);
});
