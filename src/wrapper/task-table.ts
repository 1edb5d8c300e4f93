import { mkdirSync, writeFileSync } from "node:fs";
import { type RunPaths, SHARD, TABLE } from "../store/paths.js";
import { quote } from "../system/quote.js";
import needs from "./needs.sh?raw";
import oneTry from "./try.sh?raw";
import wrapper from "./wrapper.sh?raw";

const PARTS: Record<string, string> = { needs, try: oneTry };
export const SCRIPT: string = wrapper.replace(
  /^\. src\/wrapper\/(\w+)\.sh$/gm,
  (_, name: string) => PARTS[name]!,
);

const LONG_ROW = 8_000;

/**
 * Writes a step's wrapper and its tables. A table has a row for each of 200 attempts, then a line for each of their
 * submissions, so that a wrapper reads as little at a million tasks as at a thousand.
 */
export class Tables {
  readonly #paths: RunPaths;
  readonly #step: number;
  #slot = -1;
  #shard = -1;
  #files = 0;
  #rows: string[] = [];
  #submissions: string[] = [];

  constructor(paths: RunPaths, step: number) {
    this.#paths = paths;
    this.#step = step;
    writeFileSync(paths.step(step, "wrapper.sh"), SCRIPT);
    writeFileSync(paths.step(step, "upstream.tsv"), "id\tstate\n");
  }

  /** Goes on to an attempt. Serials only rise. */
  seek(slot: number): void {
    if (Math.floor(slot / TABLE) !== Math.floor(this.#slot / TABLE)) this.flush();
    this.#slot = slot;
    if (Math.floor(slot / SHARD) === this.#shard) return;
    this.#shard = Math.floor(slot / SHARD);
    mkdirSync(this.#paths.shard(this.#step, this.#shard));
  }

  /** A file for text that is long or shared. Returns its path from the step's folder. */
  put(text: string): string {
    const path = `${this.#shard}/part-${++this.#files}.sh`;
    writeFileSync(`${this.#paths.step(this.#step)}/${path}`, text);
    return path;
  }

  write(submission: string, row: string): void {
    if (this.#submissions.at(-1) !== submission) this.#submissions.push(submission);
    const body = row.length > LONG_ROW ? `&& . "$step"/${quote(this.put(`${row}\n`))}` : row;
    this.#rows[this.#slot % TABLE] = `submission=${this.#submissions.length - 1} ${body}`;
  }

  flush(): void {
    if (this.#submissions.length === 0) return;
    this.#rows.length = TABLE;
    const path = `${this.#paths.shard(this.#step, this.#shard)}/rows.${Math.floor((this.#slot % SHARD) / TABLE)}`;
    writeFileSync(path, `${this.#rows.join("\n")}\n${this.#submissions.join("\n")}\n`);
    this.#rows = [];
    this.#submissions = [];
  }
}
