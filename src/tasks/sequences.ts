// The sources that flow makes up by itself. Each throws BadValue for what it cannot use.
import { createHash } from "node:crypto";
import type { Columns } from "./file-cache.js";
import { MAX_TASKS } from "./table.js";

/** A mistake that the caller knows the place of. */
export class BadValue extends Error {}

export function refuseAbove(count: number, what: string): void {
  if (count > MAX_TASKS) {
    throw new BadValue(
      `would have ${count.toLocaleString("en")} ${what}; the limit is ${MAX_TASKS.toLocaleString("en")}`,
    );
  }
}

/** Ends included. `001` keeps its width and `0.10` its decimals, as every value is text. */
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
 * Distinct seeds from 1 to 2^31 - 1. They follow from `origin`, which holds the run's random salt, so a larger count keeps
 * the earlier ones. Stored runs rely on this exact sequence.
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

export function wholeNumber(text: string, what: string, minDone: number): number {
  if (!/^\s*\d{1,15}\s*$/.test(text) || Number(text) < minDone) {
    throw new BadValue(
      `needs a whole number${minDone > 0 ? ` from ${minDone}` : ""} as its ${what}, not "${text}"`,
    );
  }
  return Number(text);
}
