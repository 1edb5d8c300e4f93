// adopted.json: the stamps that done attempts of earlier releases were given at the first submit
// after an upgrade, for the files and variables that those releases did not record.
import { readIfThere, writeAtomically } from "../system/files.js";
import type { StoredAdopted } from "./format.js";
import { type Attempt, slotOf } from "./model.js";
import { damagedRunFile, parseObject, type RunPaths } from "./paths.js";
import { type Origin, type StampSet, stampsIn } from "./stamps.js";

interface Adoption {
  /** Lists of the lines of stamps.ts. */
  named: string[][];
  listed: string[] | undefined;
  variables: Record<string, string>;
}

export class AdoptedStamps {
  readonly #path: string;
  readonly #stored: StoredAdopted;
  readonly #sets: StampSet[] = [];
  /** The number of each list that has been added, by the list itself and by its text. */
  readonly #numbers = new Map<string[] | string, number>();
  #hasChanged = false;

  constructor(paths: RunPaths) {
    this.#path = paths.adopted;
    const text = readIfThere(this.#path) ?? '{ "sets": [], "attempts": {} }';
    const stored = parseObject<StoredAdopted>(text);
    if (!stored?.attempts) throw damagedRunFile(this.#path, "it cannot be read");
    this.#stored = stored;
  }

  of(attempt: Attempt): { sets: StampSet[]; variables?: Record<string, string> } | undefined {
    const found = this.#stored.attempts[keyOf(attempt)];
    return found && { sets: found.sets.map((set) => this.#set(set)), variables: found.variables };
  }

  #set(number: number): StampSet {
    const { origin, lines } = this.#stored.sets[number]!;
    this.#sets[number] ??= { origin, stamps: stampsIn(lines) };
    return this.#sets[number];
  }

  add(attempt: Attempt, { named, listed, variables }: Adoption): void {
    const sets = named.flatMap((lines) => (lines.length > 0 ? this.#number("named", lines) : []));
    if (listed) sets.push(this.#number("listed", listed));
    const hasVariables = Object.keys(variables).length > 0;
    this.#stored.attempts[keyOf(attempt)] = hasVariables ? { sets, variables } : { sets };
    this.#hasChanged = true;
  }

  /** Many attempts have the same list, which is stored once. */
  #number(origin: Origin, lines: string[]): number {
    if (this.#numbers.has(lines)) return this.#numbers.get(lines)!;
    const text = lines.join("\n");
    const number = this.#numbers.get(text) ?? this.#stored.sets.push({ origin, lines }) - 1;
    this.#numbers.set(text, number).set(lines, number);
    return number;
  }

  /** Only the holder of the run's lock may call this. */
  save(): void {
    if (this.#hasChanged) writeAtomically(this.#path, `${JSON.stringify(this.#stored)}\n`);
  }
}

function keyOf(attempt: Attempt): string {
  return `${attempt.array.step.number}/${slotOf(attempt)}`;
}
