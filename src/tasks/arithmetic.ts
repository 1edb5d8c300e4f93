// Works out `cpus`, `memory` and `time` that are written as arithmetic, such as
// "2G + 3 * size(${reads})". Only the pipeline's own text is parsed, so a cell is never more than
// one amount or a part of a path.
import jsep from "jsep";
import { isArithmetic, parseAmount } from "../pipeline/amounts.js";
import { quoted } from "../pipeline/diagnostics.js";
import type { VarText } from "../pipeline/model.js";
import type { PerTask, Scope } from "./scope.js";

export const CALCULATED = { cpus: "cpus", memory: "memoryMb", time: "seconds" } as const;
export type CalculatedKey = keyof typeof CALCULATED;

/** A number, with the powers of megabytes and of seconds that are its unit. */
interface Amount {
  value: number;
  size: number;
  time: number;
}

/** Gives a file's size in megabytes. */
export type SizeOf = (path: string) => number;

/** Gives cores, megabytes or seconds. Throws Miscalculation. */
export type Formula = (task: number, sizeOf: SizeOf) => number;
type Term = (task: number, sizeOf: SizeOf) => Amount;

/** The message is for the user. */
export class Miscalculation extends Error {}

/** While the text is parsed, a character of Unicode's private area stands for each variable. */
const FIRST_MARK = 0xe000;
const MARK = /[\ue000-\uf8ff]/g;
const OPERAND =
  /size\s*\(\s*("[^"]*"|'[^']*'|[^()]*?)\s*\)|(?<![\w.])((?:\d+-(?=\d+:))?[\d.\ue000-\uf8ff][\w.:\ue000-\uf8ff]*(?: [a-z]+\b(?!\s*\())?)/gi;
const SYNTAX = "it can have + - * /, brackets, min(A, B), max(A, B) and size(PATH)";

export function isFormula(key: string, { literals }: VarText): key is CalculatedKey {
  return isArithmetic(key as CalculatedKey, literals.join("0"));
}

/** Throws Miscalculation. */
export function readFormula(key: CalculatedKey, varText: VarText, scope: Scope): Formula {
  const { literals, names, at } = varText;
  const marked = literals.reduce((a, b, n) => a + String.fromCharCode(FIRST_MARK + n - 1) + b);
  const textOf = (part: string): PerTask<string> => {
    const own = (part.match(MARK) ?? []).map((mark) => names[mark.charCodeAt(0) - FIRST_MARK]!);
    return scope.text({ at, literals: part.split(MARK), names: own });
  };
  // The parser knows no units or paths, so it gets a name in place of each operand.
  const operands: Term[] = [];
  const plain = marked.replace(OPERAND, (_, path?: string, amount?: string) => {
    if (amount === undefined) {
      const text = textOf(path!.replace(/^(["'])(.*)\1$/s, "$2"));
      operands.push((task, sizeOf) => ({ value: sizeOf(text(task)), size: 1, time: 0 }));
    } else {
      operands.push(amountTerm(key, textOf(amount)));
    }
    return ` $${operands.length - 1} `;
  });

  let tree: jsep.Expression;
  try {
    tree = jsep(plain);
  } catch {
    throw new Miscalculation(`${key} is not a whole calculation: ${SYNTAX}`);
  }
  const term = termOf(key, tree as jsep.CoreExpression, operands);
  const wanted = { value: 1, size: Number(key === "memory"), time: Number(key === "time") };
  return (task, sizeOf) => {
    const result = term(task, sizeOf);
    if (hasUnitOf(result, wanted)) return result.value;
    const example = { cpus: "size(PATH) / 1G", memory: "2 * 1G", time: "size(PATH) / 1G * 10m" };
    throw new Miscalculation(
      `${key} must come out as ${kindOf(wanted)}, as ${example[key]} does, and this is ${kindOf(result)}`,
    );
  };
}

function amountTerm(key: CalculatedKey, text: PerTask<string>): Term {
  let last: { text: string; amount: Amount } | undefined;
  return (task) => {
    const given = text(task);
    if (last?.text === given) return last.amount;
    const found = parseAmount(given.trim(), key === "memory");
    if (!found) {
      throw new Miscalculation(`${key} has ${quoted(given)}, which is no number, size or time`);
    }
    const { value, unit } = found;
    const amount = { value, size: Number(unit === "size"), time: Number(unit === "time") };
    last = { text: given, amount };
    return amount;
  };
}

function termOf(key: CalculatedKey, node: jsep.CoreExpression, operands: Term[]): Term {
  const inner = (child: jsep.Expression): Term =>
    termOf(key, child as jsep.CoreExpression, operands);
  if (node.type === "Identifier") {
    const operand = /^\$\d+$/.test(node.name) && operands[Number(node.name.slice(1))];
    if (operand) return operand;
    throw new Miscalculation(
      `${key} has the word ${quoted(node.name)}: for a variable, write \${${node.name.replace(/^\$/, "")}}`,
    );
  }
  if (node.type === "BinaryExpression" && "+-*/".includes(node.operator)) {
    const [left, right] = [inner(node.left), inner(node.right)];
    return (task, sizeOf) => combine(key, node.operator, left(task, sizeOf), right(task, sizeOf));
  }
  if (node.type === "CallExpression" && node.arguments.length > 0) {
    const { name } = node.callee as jsep.Identifier;
    const terms = node.arguments.map(inner);
    if (name === "min" || name === "max") {
      return (task, sizeOf) =>
        terms.map((term) => term(task, sizeOf)).reduce((a, b) => combine(key, name, a, b));
    }
  }
  throw new Miscalculation(`${key} is no calculation that flow knows: ${SYNTAX}`);
}

function combine(key: CalculatedKey, operator: string, a: Amount, b: Amount): Amount {
  if (operator === "*" || operator === "/") {
    const sign = operator === "*" ? 1 : -1;
    const value = operator === "*" ? a.value * b.value : a.value / b.value;
    return { value, size: a.size + sign * b.size, time: a.time + sign * b.time };
  }
  if (!hasUnitOf(a, b)) {
    throw new Miscalculation(
      `in ${key}, "${operator}" has ${kindOf(a)} and ${kindOf(b)}: give both the same kind of unit`,
    );
  }
  if (operator === "+") return { ...a, value: a.value + b.value };
  if (operator === "-") return { ...a, value: a.value - b.value };
  return { ...a, value: Math[operator as "min" | "max"](a.value, b.value) };
}

function hasUnitOf(a: Amount, b: Amount): boolean {
  return a.size === b.size && a.time === b.time;
}

function kindOf({ size, time }: Amount): string {
  const kinds: Record<string, string> = {
    "0 0": "a plain number",
    "1 0": "a size",
    "0 1": "a time",
  };
  return kinds[`${size} ${time}`] ?? "a mixture of units";
}

/** Tasks that ask for the same share an array, so a job should ask for few different things. */
const MAX_DIFFERENT = 16;

/**
 * Rounds up each list, which has an amount for each task, until the tasks have few combinations.
 * The steps go down from the largest amount, so rounding never passes a limit that was met.
 */
export function roundUp(lists: number[][]): number[][] {
  let rounded = lists;
  for (let ratio = 2 ** (1 / 8); countCombinations(rounded) > MAX_DIFFERENT; ratio **= 1.25) {
    rounded = lists.map((list) => {
      const most = list.reduce((a, b) => Math.max(a, b));
      return list.map((amount) => {
        const steps = Math.floor(Math.log(most / amount) / Math.log(ratio));
        return Math.max(amount, Math.ceil(most / ratio ** steps));
      });
    });
  }
  return rounded;
}

function countCombinations(lists: number[][]): number {
  const seen = new Set<string>();
  for (let index = 0; index < lists[0]!.length && seen.size <= MAX_DIFFERENT; index++) {
    seen.add(lists.map((list) => list[index]).join());
  }
  return seen.size;
}
