// Reads and writes amounts of memory, times and the other resources.

import { quoted } from "./diagnostics.js";
import type { ResourceKey, Resources } from "./model.js";

const MEGABYTES: Record<string, number> = { k: 1 / 1024, m: 1, g: 1024, t: 1024 ** 2 };
const SECONDS: Record<string, number> = { d: 86_400, h: 3600, m: 60, s: 1 };
const TIME_UNITS = /^(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)$/;
const BARE_NUMBER = /^\d+(\.\d+)?$/;
/** Schedulers hold counts and times in 32 bits. */
export const LARGEST = 2 ** 31 - 1;

/**
 * Sets one resource from the user's text. Returns a message, and sets nothing, if the text is no
 * such value.
 */
export function setResource(into: Resources, key: ResourceKey, text: string): string | undefined {
  const value = text.trim();
  switch (key) {
    case "memory":
      return store(into, "memoryMb", parseMemory(value, key));
    case "time":
      return store(
        into,
        "seconds",
        parseDuration(value, key) || `time must be more than ${quoted(value)}`,
      );
    case "cpus":
    case "ranks":
    case "nodes":
      return store(
        into,
        key,
        wholeNumber(value, 1) ?? `${key} must be a whole number above 0, not ${quoted(value)}`,
      );
    case "priority":
      return store(
        into,
        key,
        wholeNumber(value, -LARGEST) ?? `priority must be a whole number, not ${quoted(value)}`,
      );
    case "gpus": {
      const [, type, digits = ""] = /^(?:(\w[\w.-]*):)?(\d+)$/.exec(value) ?? [];
      const count = wholeNumber(digits, 0);
      if (count === undefined)
        return `gpus must be a count or TYPE:COUNT, such as 2 or a100:2, not ${quoted(value)}`;
      into.gpus = type === undefined ? { count } : { count, type };
      return undefined;
    }
    case "queue":
    case "account":
      if (!/^[^\x00-\x1f\x7f-][^\x00-\x1f\x7f]*$/.test(value))
        return `${key} must be a name, not ${quoted(value)}`;
      into[key] = value;
      return undefined;
  }
}

/** Whether a resource's text is a calculation. The dash of `2-00:00:00` is no minus. */
export function isArithmetic(key: ResourceKey, text: string): boolean {
  if (key !== "cpus" && key !== "memory" && key !== "time") return false;
  return /[+*/(]|[a-z\s]-/i.test(text.trim());
}

/**
 * One operand of a calculation, in megabytes or seconds. Sizes and times meet there, so `M` is
 * megabytes and `m` is minutes, unless `mIsSize`.
 */
export function parseAmount(
  text: string,
  mIsSize: boolean,
): { value: number; unit?: "size" | "time" } | undefined {
  if (/^(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text)) return { value: Number(text) };
  const megabytes = text.endsWith("m") && !mIsSize ? undefined : fromSize(text);
  if (megabytes !== undefined) return { value: megabytes, unit: "size" };
  const seconds = fromClock(text) ?? fromUnits(text);
  return seconds === undefined ? undefined : { value: seconds, unit: "time" };
}

type Numeric = "memoryMb" | "seconds" | "cpus" | "ranks" | "nodes" | "priority";

function store(into: Resources, key: Numeric, value: number | string): string | undefined {
  if (typeof value === "string") return value;
  into[key] = value;
  return undefined;
}

function wholeNumber(text: string, least: number): number | undefined {
  const value = /^[-+]?\d+$/.test(text) ? Number(text) : Number.NaN;
  return value >= least && value <= LARGEST ? value : undefined;
}

/** Gives megabytes, rounded up, or an error message about `key`. */
export function parseMemory(text: string, key: string): number | string {
  if (BARE_NUMBER.test(text))
    return `${key} ${quoted(text)} needs a unit, such as ${text}M or ${text}G`;
  const exact = fromSize(text);
  if (exact === undefined)
    return `${key} must be an amount such as 512M, 1.5G or 16GB, not ${quoted(text)}`;
  const megabytes = Math.ceil(exact);
  if (megabytes === 0) return `${key} must be more than ${quoted(text)}`;
  return megabytes > LARGEST
    ? `${key} ${quoted(text)} is more than a scheduler can take`
    : megabytes;
}

/** Gives seconds, rounded up, or an error message about `key`. */
export function parseDuration(text: string, key: string): number | string {
  if (BARE_NUMBER.test(text))
    return `${key} ${quoted(text)} needs a unit, such as ${text}s, ${text}m or ${text}h`;
  const [, first, second] = /^(\d+):(\d\d)$/.exec(text) ?? [];
  if (first) {
    const [a, b] = [Number(first), Number(second)];
    return (
      `${key} ${quoted(text)} is read differently by each scheduler; ` +
      `write ${a}h${b}m or ${a}m${b}s`
    );
  }
  const seconds = fromClock(text) ?? fromUnits(text);
  if (seconds === undefined) {
    return (
      `${key} must be a time such as 90s, 1h30m, 2d, 1:30:00 or 2-00:00:00, ` +
      `not ${quoted(text)}`
    );
  }
  return seconds > LARGEST ? `${key} ${quoted(text)} is more than a scheduler can take` : seconds;
}

function fromSize(text: string): number | undefined {
  const [, amount, unit] =
    /^(\d+(?:\.\d+)?|\.\d+) ?([kmgt])(?:i?b?)$/.exec(text.toLowerCase()) ?? [];
  return unit ? Number(amount) * MEGABYTES[unit]! : undefined;
}

function fromClock(text: string): number | undefined {
  const [, days = "0", hours, minutes, seconds] =
    /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/.exec(text) ?? [];
  return hours
    ? ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)
    : undefined;
}

function fromUnits(text: string): number | undefined {
  let [seconds, read, last] = [0, 0, Number.POSITIVE_INFINITY];
  for (const [part, amount, unit] of text.toLowerCase().matchAll(/(\d+(?:\.\d+)?) ?([a-z]+) ?/gy)) {
    const size = SECONDS[unit![0]!]!;
    if (!TIME_UNITS.test(unit!) || size >= last) return undefined;
    seconds += Number(amount) * size;
    read += part.length;
    last = size;
  }
  // 1.1h is 3960.0000000000005 in floating point.
  return read > 0 && read === text.length ? Math.ceil(Number(seconds.toFixed(6))) : undefined;
}

/** Writes an amount of memory exactly, as users do: 16G, 1.5G, 1100M. */
export function formatMemory(megabytes: number): string {
  const whole = Math.ceil(megabytes);
  if (whole > 0 && whole % 1024 ** 2 === 0) return `${whole / 1024 ** 2}T`;
  return whole >= 1024 && whole % 256 === 0 ? `${whole / 1024}G` : `${whole}M`;
}

/** Writes a duration to the second, as users do: 45s, 1h30m, 2d. */
export function formatDuration(seconds: number): string {
  let left = Math.round(seconds);
  let text = "";
  for (const [unit, size] of Object.entries(SECONDS)) {
    if (left >= size) text += `${Math.floor(left / size)}${unit}`;
    left %= size;
  }
  return text || "0s";
}
