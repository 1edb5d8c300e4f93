// Inside [ ] and { }, YAML ends a value at each comma, with or without a space after it.
import { quoted } from "../place.js";
import type { List, Mapping, Node, Text } from "../yaml/document.js";
import { isInBrackets, type SlipContext } from "./context.js";

/** The options of Grid Engine's qsub that take more than one argument. */
const SEVERAL_ARGUMENTS = ["-pe", "-binding", "-adds", "-mods", "-clears"];

function isPlain(node: Node | undefined): node is Text {
  return node?.kind === "text" && node.plain && node.text !== "";
}

/** Warns of `[--mail-type=END,FAIL]` and `[-l, a=1,b=2]`, where an entry belongs to no option. */
export function checkArguments(context: SlipContext, list: List): void {
  if (!isInBrackets(context, list)) return;
  const { items } = list;
  let option = "";
  for (let i = 0; i < items.length; i++) {
    const item = items[i]!;
    if (item.kind !== "text") continue;
    if (item.text.startsWith("-")) option = item.text;
    const expectsValue = /^--?[\w-]+$/.test(item.text) || SEVERAL_ARGUMENTS.includes(option);
    if (expectsValue || option === "" || !item.plain) continue;
    const first = i;
    while (continuesValue(items[i + 1])) i++;
    if (i > first) warnOfSplit(context, items.slice(first, i + 1) as Text[]);
  }
}

function continuesValue(node: Node | undefined): boolean {
  return isPlain(node) && !node.text.startsWith("-");
}

/** Warns of `[--k=21,33, --fast]`, and of numbers such as `[0,5, 1,5]` or `[1,000, 20]`. */
export function checkCommasInList(context: SlipContext, list: List): void {
  if (!isInBrackets(context, list)) return;
  const { items } = list;
  const touchesNext = (i: number): boolean => {
    const [item, next] = [items[i], items[i + 1]];
    return isPlain(item) && isPlain(next) && next.at === item.end + 1;
  };
  const touching = items.filter((_, i) => touchesNext(i)).length;
  // A list with no space after any comma, or after all but one, is only typed that way.
  const hasSpaces = touching < items.length - 1;
  const isInPairs = items.length >= 4 && items.every((_, i) => touchesNext(i) === (i % 2 === 0));
  for (let i = 0; touching > 0 && i < items.length; i++) {
    const first = i;
    while (touchesNext(i) && continuesValue(items[i + 1])) i++;
    if (i === first) continue;
    const pieces = items.slice(first, i + 1) as Text[];
    const whole = pieces.map(({ text }) => text).join(",");
    const isNumber =
      (hasSpaces && /^[1-9]\d{0,2}(,\d00)?(,0\d\d)+$/.test(whole)) ||
      (isInPairs && /^-?\d+,\d+$/.test(whole));
    if (isNumber || /^--?[a-zA-Z][\w-]*[= ]/.test(whole)) warnOfSplit(context, pieces);
  }
}

/** Warns of `{ opts: a,b }`, which gives `opts` the value `a`, and a key `b` with no value. */
export function checkCommasInMapping(context: SlipContext, mapping: Mapping): void {
  if (!isInBrackets(context, mapping)) return;
  const { text } = context.diagnostics;
  let pieces: Pick<Text, "at" | "end" | "text">[] = [];
  for (const [key, { at, value }] of mapping.entries) {
    const end = at + key.length;
    const hasColon = /^\s*:/.test(text.slice(end, end + 80));
    if (pieces.length > 0 && value.data === null && text.startsWith(key, at) && !hasColon) {
      pieces.push({ at, end, text: key });
      continue;
    }
    if (pieces.length > 1) warnOfSplit(context, pieces);
    pieces = isPlain(value) ? [value] : [];
  }
  if (pieces.length > 1) warnOfSplit(context, pieces);
}

function warnOfSplit(
  { diagnostics }: SlipContext,
  pieces: Pick<Text, "at" | "end" | "text">[],
): void {
  const whole = quoted(pieces.map(({ text }) => text).join(","));
  diagnostics.warn(
    pieces[0]!.at,
    `YAML splits ${whole} at the comma, so ${quoted(pieces[1]!.text)} is an entry of its own`,
    `put the value in quotes: ${whole}`,
  );
}
