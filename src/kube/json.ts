import { parseExactly } from "./integers.js";

const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufffe\uffff]/g;

/**
 * Escapes, inside double-quoted strings, what Go's YAML parser would refuse or fold as a line break. JSON needs it too,
 * since the server reads an apply as YAML.
 */
export const escapeForYaml = (text: string): string =>
  text.replace(UNSAFE_IN_YAML, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function parseJson(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    // The parser's message quotes the text, which may be a Secret.
    return undefined;
  }
}
