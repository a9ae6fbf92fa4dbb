// Finds where a message quotes one of many texts, whole or in part, in a time that follows the message's length alone.
//
// It compares words and fixed blocks, and never extends a match letter by letter. Tenants can have their own text
// repeated in a message, and could otherwise spell out someone else's key by watching what gets hidden.
import { Fingerprints } from "./fingerprints.js";

export interface Span {
  start: number;
  end: number;
}

interface Word extends Span {
  text: string;
  /** What stands between it and the word before, without escapes. */
  gap: string;
}

/** The first alternative keeps the letter of an escape such as `\n` out of the next word. */
const WORD = /\\{1,4}[nrt]|([\p{L}\p{N}!#$%&*+^~?]+)/gu;
/** What prose and names are made of: a word in lower case, camelCase or capitals, a small number, or an API version. */
const ORDINARY = /^(?:[a-z]{0,15}(?:[A-Z][a-z]{2,15}){0,5}|[A-Z]{1,12}|\d{1,5}|v\d(?:alpha|beta)\d)\??$/;
/** The gaps of prose, names and URLs. Any other is the syntax of a file. */
const ORDINARY_GAP = /^(?:[-./_:]|[,.]? |:\/\/)$/;
const KEYWORD = /^(?:true|false|null|none)$/i;
const QUOTE = /["'`]/;

const BLOCK = 8;
/** A shorter value says so little that it counts only in quotes, or after `=`. */
const SHORTEST_BARE = 6;
const SHORTEST = 4;
/** As much as JSON.parse quotes of the beginning of a text. */
const BEGINNING = 10;
/** How much of each of two neighbours is compared, since an excerpt may cut the outer ones short. */
const EDGE = 5;
/** How long a run of words must be to count: with a file's syntax in it, and without. */
const SHORTEST_RUN = { syntax: 10, prose: 24 };
/** A value of more words than this is found as a run. */
const MOST_WORDS = 12;

function wordsOf(text: string): Word[] {
  const words: Word[] = [];
  let end = 0;
  for (const { 1: word, index: start } of text.matchAll(WORD)) {
    if (word === undefined) continue;
    const between = text.slice(end, start);
    const gap = between === " " ? between : between.replace(/(?:\\{1,4}[nrt]|\s)+/g, " ").replaceAll("\\", "");
    end = start + word.length;
    words.push({ text: word, gap, start, end });
  }
  return words;
}

export const isOrdinary = (text: string): boolean => wordsOf(text).every((word) => ORDINARY.test(word.text));

const pairKey = (first: Word, second: Word): string =>
  `pair ${first.text.slice(-EDGE)}${second.gap}${second.text.slice(0, EDGE)}`;

export class Quotations {
  private readonly known = new Fingerprints();

  add(text: string): void {
    const { known } = this;
    const words = wordsOf(text);
    const [first] = words;
    if (!first) return;
    if (words.length <= MOST_WORDS) {
      const whole = words.map((word) => (word === first ? "" : word.gap) + word.text).join("");
      known.add(`first ${first.text}`);
      if (whole.length >= SHORTEST && !KEYWORD.test(whole)) known.add(`whole ${whole}`);
    }
    if (text.length > BEGINNING) known.add(`beginning ${text.slice(0, BEGINNING)}`);

    let previous: Word | undefined;
    for (const word of words) {
      if (previous) known.add(pairKey(previous, word));
      previous = word;
      if (word.text.length < SHORTEST_BARE || ORDINARY.test(word.text)) continue;
      for (let at = 0; at + BLOCK < word.text.length; at += BLOCK) known.add(word.text.slice(at, at + BLOCK));
      known.add(word.text.slice(-BLOCK));
    }
  }

  /** The spans may overlap, and are in no order. */
  in(message: string): Span[] {
    const words = wordsOf(message);
    const spans = [
      ...words.filter((word) => this.hasBlockOf(word.text)),
      ...this.wholeValues(message, words),
      ...this.beginnings(message, words),
    ];
    return [...spans, ...this.runs(words, spans)];
  }

  private hasBlockOf(word: string): boolean {
    if (word.length < SHORTEST_BARE || ORDINARY.test(word)) return false;
    for (let at = 0; at === 0 || at + BLOCK <= word.length; at++) {
      if (this.known.has(word.slice(at, at + BLOCK))) return true;
    }
    return false;
  }

  private *wholeValues(message: string, words: readonly Word[]): Iterable<Span> {
    for (const [position, first] of words.entries()) {
      if (!this.known.has(`first ${first.text}`)) continue;
      let whole = "";
      for (const word of words.slice(position, position + MOST_WORDS)) {
        whole += (word === first ? "" : word.gap) + word.text;
        if (!this.known.has(`whole ${whole}`)) continue;
        const before = message.slice(Math.max(0, first.start - 2), first.start);
        const after = message.slice(word.end, word.end + 2);
        const isSetOff = before.endsWith("=") || (QUOTE.test(before.slice(-1)) && QUOTE.test(after));
        const isPartOfName = /\w[-./]$/.test(before) || /^[-./]\w/.test(after);
        const counts = isSetOff || (whole.length >= SHORTEST_BARE && !(isPartOfName && isOrdinary(whole)));
        if (counts) yield { start: first.start, end: word.end };
      }
    }
  }

  /** A value that is cut short, in quotes. */
  private *beginnings(message: string, words: readonly Word[]): Iterable<Span> {
    for (const { index } of message.matchAll(/["'`]/g)) {
      const start = index + 1;
      const end = start + BEGINNING;
      if (!this.known.has(`beginning ${message.slice(start, end)}`)) continue;
      const cut = words.find((word) => word.start < end && word.end > end);
      yield { start, end: cut?.end ?? end };
    }
  }

  /** Words that follow each other as they do in some text. A short run counts if it touches what was `found`. */
  private *runs(words: readonly Word[], found: readonly Span[]): Iterable<Span> {
    let run: (Span & { shortest: number }) | undefined;
    for (const [position, word] of words.entries()) {
      const next = words[position + 1];
      if (next && this.known.has(pairKey(word, next))) {
        run ??= { start: word.start, end: next.end, shortest: SHORTEST_RUN.prose };
        run.end = next.end;
        if (!ORDINARY_GAP.test(next.gap)) run.shortest = SHORTEST_RUN.syntax;
      } else if (run) {
        const { start, end, shortest } = run;
        if (end - start >= shortest || found.some((span) => span.start < end && span.end > start)) yield { start, end };
        run = undefined;
      }
    }
  }
}
