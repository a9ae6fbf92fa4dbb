// What kubectl makes of a word without quotes. It reads YAML 1.1 with Go's rules for numbers, and leaves dates and 1:30 as text.
import { CORE_SCHEMA, FAILSAFE_SCHEMA, Type } from "js-yaml";

/** All that it reads as a number, and a little more. */
export const MAY_BE_NUMBER =
  /^[-+0-9][-+_0-9]*(?:[xXoObB][-+0-9a-fA-F_]+|(?:\.[0-9_]*)?(?:[eE][-+0-9_]+)?)$|^\.[0-9][-+0-9eE_]*$/;

const INTEGER = /^([-+]?)(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})$/;
const FLOAT = /^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$/;

function numberOf(text: string): number | bigint | undefined {
  if (!MAY_BE_NUMBER.test(text)) return undefined;
  // After a leading dot, Go takes an underscore only between digits.
  const plain = text.startsWith(".")
    ? text.replace(/(?<=\d)_(?=\d)/g, "")
    : text.replaceAll("_", "").replace(/^0b([-+])(?=[01]+$)/, "$10b");
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  const integer =
    digits === undefined ? undefined : BigInt(digits.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
  if (integer !== undefined && integer >= -(2n ** 63n) && integer < 2n ** (sign ? 63n : 64n)) return integer;
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

const spellings = (...words: string[]): Set<string> =>
  new Set(words.flatMap((word) => [word, word.toUpperCase(), word.charAt(0).toUpperCase() + word.slice(1)]));
const TRUE = spellings("y", "yes", "true", "on");
const FALSE = spellings("n", "no", "false", "off");
const NULL = spellings("", "~", "null");

/** Stands for `<<`, with a number after it, since a mapping may have several. No YAML text holds this character. */
export const MERGE = "\uFFFF<<";
let merges = 0;

const scalar = (name: string, resolve: (text: string) => boolean, construct: (text: string) => unknown): Type =>
  new Type(`tag:yaml.org,2002:${name}`, {
    kind: "scalar",
    resolve: (text: string | null) => resolve(text ?? ""),
    construct,
  });

const nullType = scalar(
  "null",
  (text) => NULL.has(text),
  () => null,
);
const boolType = scalar(
  "bool",
  (text) => TRUE.has(text) || FALSE.has(text),
  (text) => TRUE.has(text),
);
const numberTypes = ["int", "float"].map((name) => scalar(name, (text) => numberOf(text) !== undefined, numberOf));
// Under its proper name, the parser would merge by its own rules.
const mergeType = scalar(
  "later-merge",
  (text) => text === "<<",
  () => MERGE + String(merges++),
);

const explicit = [
  scalar(
    "binary",
    () => true,
    (text) => Buffer.from(text, "base64").toString(),
  ),
  // Any other tag is passed over.
  ...["!", "tag:"].flatMap((prefix) =>
    (["scalar", "sequence", "mapping"] as const).map((kind) => new Type(prefix, { kind, multi: true })),
  ),
];

export const KUBECTL_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [nullType, boolType, ...numberTypes, mergeType],
  explicit,
});

/** For files whose fields have known types, where a context named `no` is no boolean. */
export const SETTINGS_SCHEMA = CORE_SCHEMA.extend({ implicit: [mergeType], explicit });

export const TEXT_SCHEMA = FAILSAFE_SCHEMA.extend({ implicit: [nullType], explicit });
