import { ConfigMap, defineMemo, describeRef, refTo, Secret, textAt } from "../../../../runtime/index.js";
import type { Kind, MissingInput, ObjectName, Reader } from "../../../../runtime/index.js";
import { parseCertificates } from "../../../certificates/pem.js";
import { canonicalList, parseAddressList, type AddressList } from "./addresses.js";
import type { AddressSource } from "./api.js";
import { admitsEveryone, type Ambiguity } from "./ranges.js";

/** What one look at a source gave. */
export type Reading =
  | { is: "good"; cidrs: string[]; ambiguities?: Ambiguity[]; fetchedAt?: number }
  | { is: "bad"; fault: string }
  /** An object that does not exist, or a URL that this command does not contact. `render` may assume either. */
  | { is: "absent" | "skipped"; input: MissingInput; fault: string };

const EVERY_ADDRESS = ["0.0.0.0/0", "::/0"];

/** Memos, so that a text is parsed once, and not again after each poll or each change to something else. */
const parsed = defineMemo({
  name: "addresses in a document",
  confidential: true,
  compute: (_, text: string, field: string): AddressList => parseAddressList(text, field || undefined),
});

const listed = defineMemo({
  name: "addresses in cidrs",
  confidential: true,
  compute: (_, lines: string): AddressList => canonicalList(lines.split("\n")),
});

const judge = (subject: string, list: AddressList): Reading =>
  list.fault === undefined ? { is: "good", ...list } : { is: "bad", fault: `${subject} ${list.fault}` };

/** Continues with the text under each key. */
function withKeys(
  kind: Kind<Secret | ConfigMap>,
  at: ObjectName,
  keys: string[],
  read: Reader,
  next: (texts: string[]) => Reading,
): Reading {
  const object = read.get(kind, at);
  const input = refTo(kind, at);
  const subject = describeRef(input);
  if (!object) return { is: "absent", input, fault: `${subject} does not exist` };
  const missing = keys.find((key) => textAt(object, key) === undefined);
  if (missing) return { is: "bad", fault: `${subject} has no key ${missing}` };
  return next(keys.map((key) => textAt(object, key) ?? ""));
}

function readUrl(
  { url, field, caConfigMap }: Pick<NonNullable<AddressSource["http"]>, "url" | "field" | "caConfigMap">,
  authorization: string | undefined,
  intervalMs: number,
  read: Reader,
  ca?: string,
): Reading {
  if (caConfigMap) {
    return withKeys(ConfigMap, caConfigMap, [caConfigMap.key], read, ([text = ""]) => {
      const pem = parseCertificates(text);
      const subject = `${describeRef(refTo(ConfigMap, caConfigMap))}, key ${caConfigMap.key},`;
      return pem.fault
        ? { is: "bad", fault: `${subject} ${pem.fault.message}` }
        : readUrl({ url, field }, authorization, intervalMs, read, pem.clean);
    });
  }
  // A query may hold a key.
  const input = { kind: "URL", name: url.replace(/\?.*/, "") };
  const subject = describeRef(input);
  const result = read.url({ url, ca, intervalMs, headers: authorization ? { authorization } : undefined });
  if (result.outcome === "skipped")
    return { is: "skipped", input, fault: `${subject} is not contacted without --fetch` };
  if (result.outcome === "failed") return { is: "bad", fault: `${subject} cannot be fetched: ${result.error}` };
  const reading = judge(subject, read.memo(parsed, result.body, field ?? ""));
  if (reading.is !== "good") return reading;
  // An empty ConfigMap is an administrator's decision. An empty response is more likely the publisher's fault.
  if (reading.cidrs.length === 0) return { is: "bad", fault: `${subject} gave an empty list` };
  if (admitsEveryone(reading.cidrs))
    return {
      is: "bad",
      fault: `${subject} gave a list that admits half of the Internet or more, as only any: true may`,
    };
  // Host bits are its publisher's way of writing, which nobody here can correct.
  return { is: "good", cidrs: reading.cidrs, fetchedAt: result.at };
}

function look({ github, http, configMap, cidrs, any }: AddressSource, intervalMs: number, read: Reader): Reading {
  if (github) {
    const get = (header?: string): Reading => readUrl({ ...github, field: "hooks" }, header, intervalMs, read);
    const { tokenSecret: at } = github;
    return at ? withKeys(Secret, at, [at.key], read, ([token = ""]) => get(`Bearer ${token.trim()}`)) : get();
  }
  if (http) {
    if (!http.basicAuthSecret) return readUrl(http, undefined, intervalMs, read);
    return withKeys(Secret, http.basicAuthSecret, ["username", "password"], read, (pair) => {
      const credentials = pair.map((text) => text.replace(/\r?\n$/, "")).join(":");
      return readUrl(http, `Basic ${Buffer.from(credentials).toString("base64")}`, intervalMs, read);
    });
  }
  if (configMap) {
    const subject = `${describeRef(refTo(ConfigMap, configMap))}, key ${configMap.key},`;
    return withKeys(ConfigMap, configMap, [configMap.key], read, ([text = ""]) =>
      judge(subject, read.memo(parsed, text, configMap.field ?? "")),
    );
  }
  return judge("cidrs", read.memo(listed, (any ? EVERY_ADDRESS : (cidrs ?? [])).join("\n")));
}

/** A redirect takes credentials to no other origin, and loopback never goes through a proxy, so the first URL decides. */
export function exposesCredentials({ github, http }: AddressSource): boolean {
  const url = (github?.tokenSecret && github.url) ?? (http?.basicAuthSecret && http.url);
  if (!url?.startsWith("http:")) return false;
  return !URL.canParse(url) || !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);
}

export function readSource(source: AddressSource, intervalMs: number, read: Reader): Reading {
  if (exposesCredentials(source)) return { is: "bad", fault: "its URL is not fetched" };
  const { value, problem } = read.attempt(() => look(source, intervalMs, read));
  return value ?? { is: "bad", fault: problem.message };
}
