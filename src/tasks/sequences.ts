// The sources that flow makes up by itself. Each throws BadValue for what it cannot use.
import { createHash } from "node:crypto";
import type { Columns } from "./file-cache.js";
import { MAX_TASKS } from "./table.js";

/** A mistake in a source. The caller adds the source's name and place to the message. */
export class BadValue extends Error {}

export function refuseAbove(count: number, what: string): void {
  if (count > MAX_TASKS) {
    throw new BadValue(
      `would have ${count.toLocaleString("en")} ${what}; ` +
        `the limit is ${MAX_TASKS.toLocaleString("en")}`,
    );
  }
}

/**
 * A range includes both ends. `001` keeps its width and `0.10` its decimals, as every value is
 * text.
 */
export function range(from: string, to: string, step: string): string[] {
  const texts = [from, to, step].map((text) => text.trim());
  const bad = texts.find((text) => !/^-?\d{1,15}(\.\d{1,9})?$/.test(text));
  if (bad !== undefined) throw new BadValue(`needs numbers, not "${bad}"`);
  const decimals = Math.max(...texts.map((text) => text.split(".")[1]?.length ?? 0));
  const [first, last, stride] = texts.map((text) => Math.round(Number(text) * 10 ** decimals)) as [
    number,
    number,
    number,
  ];
  if (stride === 0) throw new BadValue("has a step of 0");
  const count = Math.max(0, Math.floor((last - first) / stride) + 1);
  refuseAbove(count, "values");
  const width = /^0\d+$/.test(texts[0]!) ? texts[0]!.length : 0;
  const values = new Array<string>(count);
  for (let i = 0; i < count; i++) {
    const value = first + i * stride;
    const text = decimals > 0 ? (value / 10 ** decimals).toFixed(decimals) : `${value}`;
    values[i] = width > 0 && value >= 0 ? text.padStart(width, "0") : text;
  }
  return values;
}

export function blocks(name: string, totalText: string, sizeText: string): Columns {
  const total = wholeNumber(totalText, "total", 0);
  const size = wholeNumber(sizeText, "size", 1);
  const length = Math.ceil(total / size);
  refuseAbove(length, "blocks");
  return [
    [name, Array.from({ length }, (_, i) => `${i}`)],
    [`${name}_start`, Array.from({ length }, (_, i) => `${i * size}`)],
    [`${name}_size`, Array.from({ length }, (_, i) => `${Math.min(size, total - i * size)}`)],
  ];
}

/**
 * Distinct seeds from 1 to 2^31 - 1. They follow from `origin`, which holds the run's random salt,
 * so a larger count keeps the earlier ones. Stored runs rely on this exact sequence.
 */
export function seeds(origin: string, countText: string): string[] {
  const count = wholeNumber(countText, "count", 0);
  refuseAbove(count, "seeds");
  const drawn = new Set<number>();
  for (let round = 0; drawn.size < count; round++) {
    const bytes = createHash("sha512").update(`${origin}\0${round}`).digest();
    for (let at = 0; at < bytes.length && drawn.size < count; at += 4)
      drawn.add(bytes.readUInt32BE(at) >>> 1 || 1);
  }
  return Array.from(drawn, String);
}

/**
 * Distinct numbers from `from` to `to`, spread evenly, or with `log` evenly in their logarithms.
 * Like seeds they follow from `origin`, and stored runs rely on this exact sequence and spelling.
 */
export function randomNumbers(
  origin: string,
  countText: string,
  fromText: string,
  toText: string,
  log: boolean,
): string[] {
  const count = wholeNumber(countText, "count", 0);
  refuseAbove(count, "numbers");
  const [from, to] = [realNumber(fromText), realNumber(toText)];
  if (from >= to) throw new BadValue(`needs "from" below "to", not ${fromText} and ${toText}`);
  if (log && from <= 0) throw new BadValue(`needs "from" above 0 for a log scale, not ${fromText}`);
  // Six digits tell the numbers apart, and a narrow range needs as many more as its ends share.
  const shared = Math.floor(Math.log10(Math.max(Math.abs(from), Math.abs(to)) / (to - from)));
  const digits = Math.min(15, 6 + Math.max(0, shared));
  const drawn = new Set<number>();
  for (let round = 0; drawn.size < count; round++) {
    if (round > count + 100) throw new BadValue(`has too narrow a range for ${count} numbers`);
    const bytes = createHash("sha512").update(`${origin}\0${round}`).digest();
    for (let at = 0; at + 6 <= bytes.length && drawn.size < count; at += 6) {
      const share = bytes.readUIntBE(at, 6) / 2 ** 48;
      const exact = log
        ? Math.exp(Math.log(from) + share * (Math.log(to) - Math.log(from)))
        : from + share * (to - from);
      drawn.add(Math.min(to, Math.max(from, Number(exact.toPrecision(digits)))));
    }
  }
  return Array.from(drawn, String);
}

function realNumber(text: string): number {
  const isNumber = /^\s*[-+]?(\d{1,15}(\.\d{0,15})?|\.\d{1,15})(e[-+]?\d{1,2})?\s*$/i.test(text);
  if (!isNumber) throw new BadValue(`needs numbers, not "${text}"`);
  return Number(text);
}

export function wholeNumber(text: string, what: string, minimum: number): number {
  if (!/^\s*\d{1,15}\s*$/.test(text) || Number(text) < minimum) {
    throw new BadValue(
      `needs a whole number${minimum > 0 ? ` from ${minimum}` : ""} as its ${what}, not "${text}"`,
    );
  }
  return Number(text);
}
