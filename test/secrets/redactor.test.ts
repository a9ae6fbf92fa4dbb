import { createHash } from "node:crypto";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { Redactor, redactResult } from "../../src/runtime/redaction/index.js";
import { Service } from "../../src/runtime/index.js";
import { issue } from "../support/certificates.js";
import { secret } from "../support/manifests.js";
import { leaksIn, MARKER, QUOTES, VALUES } from "./marker.js";

/** A value is known only while something holds it. */
const held: object[] = [];

function knowing(...values: string[]) {
  const redactor = new Redactor();
  const secrets = values.map((value) => secret("shop", "db", { value }));
  held.push(secrets);
  redactor.learn(secrets);
  return redactor;
}

function thrownBy(run: () => unknown) {
  try {
    return String(run());
  } catch (error) {
    return String(error);
  }
}

describe("a message loses", () => {
  it.each(VALUES)("%j, however it is quoted", (value) => {
    const messages = QUOTES.map((quote) => `it refused ${quote(value)} today`);
    expect(leaksIn(messages).length).toBeGreaterThan(4);
    expect(leaksIn(knowing(value).data(messages))).toEqual([]);
  });

  it.each([
    ["swordfish", "login with swordfish failed", "login with <hidden> failed"],
    ["root", 'bad password "root" for the root', 'bad password "<hidden>" for the root'],
    ["root", `bad value ${btoa("root")}`, "bad value <hidden>"],
    ["p@ss w0rd!", "bad p@ss w0rd!.", "bad <hidden>."],
    ["pässwörd", "bad pässwörd", "bad <hidden>"],
    ["a&b<c>d1", 'got "a\\u0026b\\u003cc\\u003ed1"', 'got "<hidden>"'],
    ["hunter2", "got 68756e74657232", "got <hidden>"],
    ["hunter2", "got []byte{0x68, 0x75, 0x6e, 0x74, 0x65, 0x72, 0x32}", "got []byte{<hidden>}"],
    ["hunter2", "got [104 117 110 116 101 114 50]", "got [<hidden>]"],
    ["correct horse battery staple again", "at horse battery staple again", "at <hidden>"],
  ])("%j in %j", (value, message, expected) => expect(knowing(value).text(message)).toBe(expected));

  it("a parser's excerpt, though the password is a plain word", () => {
    const excerpts = {
      swordfishtrombone: JSON.parse,
      '{"user": "shop", "password": swordfish}': JSON.parse,
      "user: shop\npassword: swordfish: x\n": parse,
    };
    for (const [value, parser] of Object.entries(excerpts)) {
      const message = thrownBy(() => parser(value));
      expect(message).toContain("swordfish");
      expect(knowing(value).text(message)).not.toContain("swordfish");
    }
  });

  it("a value that is nested, misplaced, not encoded or binary", () => {
    const bytes = createHash("sha256").update("key").digest("base64");
    const whole = { apiVersion: "v1", kind: "Secret", metadata: { name: "db" } };
    const manifests = [
      { ...whole, stringData: { a: "first-1st" }, dat: { b: "second-2nd" }, data: { c: "third-3rd", bytes } },
    ];
    const redactor = new Redactor();
    redactor.learn({ spec: { workload: { manifests } } });
    expect(redactor.text(`first-1st, second-2nd, third-3rd, ${bytes}`)).toBe("<hidden>, <hidden>, <hidden>, <hidden>");
    held.push(manifests);
  });

  it("a value that was learnt after the message was first seen", () => {
    const redactor = knowing("another");
    expect(redactor.text(MARKER)).toBe(MARKER);
    redactor.learnValues(redactor, MARKER);
    expect(redactor.text(MARKER)).toBe("<hidden>");
  });

  it("each of thousands of values, and nothing else", () => {
    const valueOf = (seed: number) => createHash("sha512").update(String(seed)).digest("hex").repeat(2);
    const seeds = Array.from({ length: 2000 }, (_, seed) => seed);
    const redactor = knowing(...seeds.map(valueOf));
    const hides = (seed: number) => redactor.text(`got ${valueOf(seed).slice(5, 25)}`) === "got <hidden>";
    expect(seeds.filter((seed) => !hides(seed))).toEqual([]);
    // Eight hex digits do recur by chance.
    expect(seeds.filter((seed) => hides(-1 - seed)).length).toBeLessThan(10);
  });
});

describe("a message keeps", () => {
  it.each([
    ["a", "a Secret in a namespace"],
    ["true", 'inject is "true"'],
    ["admin", "ask the admin of admin-tools"],
    ["3fa9", "approve it with the token 77b03fa9c1d2"],
    ["postgres", "StatefulSet db/postgres-0 is not ready"],
    [
      "namespace: shop\ncertificate: none\nhost: db.example.org",
      "the certificate of shop.example.org is in no namespace",
    ],
    ["-----BEGIN PRIVATE KEY-----\nMIIEvQ\n-----END PRIVATE KEY-----", "it begins with -----BEGIN PRIVATE KEY-----"],
    ["<generated: password>", "shows <generated: password>"],
  ])("its words beside the value %j", (value, message) => expect(knowing(value).text(message)).toBe(message));

  it("the name of an object, though a Secret holds it too", () => {
    const redactor = knowing("postgres");
    expect(redactor.text("no cluster postgres.")).toBe("no cluster <hidden>.");
    redactor.isName = (text) => text === "postgres";
    expect(redactor.text("no cluster postgres.")).toBe("no cluster postgres.");
  });

  it("a certificate, and not its key", async () => {
    const { cert, key } = await issue("Example root");
    const redactor = knowing(cert + key);
    expect(redactor.text(`CN=Example root ${cert}`)).toBe(`CN=Example root ${cert}`);
    const [, line] = key.split("\n");
    expect(redactor.text(key)).not.toContain(line.slice(-12));
  });

  it("a kubeconfig's server and names, and not its credentials", () => {
    const kubeconfig = JSON.stringify({
      "current-context": "fleet01",
      clusters: [{ name: "fleet01", cluster: { server: "https://api.fleet01.example.org:6443" } }],
      users: [{ name: "fleet01", user: { token: MARKER } }],
    });
    expect(knowing(kubeconfig).text(kubeconfig)).toBe(kubeconfig.replace(MARKER, "<hidden>"));
  });

  it("the constants that a status's schema asks for", () => {
    const status = { status: "Unknown", state: "InProgress" };
    const redactor = knowing("Unknown", "InProgress");
    expect(redactor.data(status)).toBe(status);
    expect(redactor.data({ message: "InProgress" })).toEqual({ message: "<hidden>" });
  });

  it("the data of a status that is reported for another kind, and not its messages", () => {
    const status = { ingress: [{ ip: "192.0.2.15" }], conditions: [{ message: `bad ${MARKER}` }] };
    const report = { kind: Service, metadata: { name: "db" }, status };
    const { reports } = redactResult({ reports: [report] }, knowing("192.0.2.15", MARKER));
    expect(reports?.[0].status).toEqual({ ...status, conditions: [{ message: "bad <hidden>" }] });
  });

  it("no hint of whether a guess at a key's next letter was right", () => {
    const redactor = knowing(MARKER);
    const guesses = [MARKER.slice(0, 12), `${MARKER.slice(0, 11)}0`, MARKER.slice(3, 11), `${MARKER.slice(3, 10)}0`];
    expect(guesses.map((guess) => redactor.text(guess))).toEqual(["<hidden>", "<hidden>", ...guesses.slice(2)]);
  });
});
