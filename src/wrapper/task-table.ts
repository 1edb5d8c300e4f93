// Writes the files of a step that its wrappers read.
import { writeFileSync } from "node:fs";
import { SHARD, TABLE } from "../store/paths.js";
import { makeFolder } from "../system/folders.js";
import { quote } from "../system/quote.js";
import { packScript, UsedParts, wrapperScript } from "./script.js";

/** A longer row goes to a file of its own, since a wrapper reads a whole table to find one row. */
const LONG_ROW = 8_000;

/**
 * Writes a step's wrapper and its tables. A table has a row for each of 200 attempts, then a line
 * for each of their arrays, so that a wrapper reads as little at a million tasks as at a thousand.
 */
export class Tables {
  readonly #folder: string;
  readonly #used = new UsedParts();
  #slot = -1;
  #shard = -1;
  #files = 0;
  #hasPacks = false;
  #rows: string[] = [];
  #arrayLines: string[] = [];

  constructor(folder: string) {
    this.#folder = folder;
    writeFileSync(`${folder}/upstream.tsv`, "id\tstate\n");
  }

  /** Moves on to an attempt. Each call must name a higher slot than the last. */
  seek(slot: number): void {
    if (Math.floor(slot / TABLE) !== Math.floor(this.#slot / TABLE)) this.#writeTable();
    this.#slot = slot;
    if (Math.floor(slot / SHARD) === this.#shard) return;
    this.#shard = Math.floor(slot / SHARD);
    makeFolder(`${this.#folder}/${this.#shard}`);
  }

  /** Writes a file for text that is long or shared. Returns its path from the step's folder. */
  put(text: string, extension = "sh"): string {
    this.#used.add(text);
    const path = `${this.#shard}/part-${++this.#files}.${extension}`;
    writeFileSync(`${this.#folder}/${path}`, text);
    return path;
  }

  /** Writes the table of the pack that starts at the current attempt. */
  writePack(lines: string[]): void {
    if (!this.#hasPacks) writeFileSync(`${this.#folder}/pack.sh`, packScript());
    this.#hasPacks = true;
    writeFileSync(`${this.#folder}/${this.#shard}/pack.${this.#slot}`, `${lines.join("\n")}\n`);
  }

  write(arrayLine: string, row: string): void {
    if (this.#arrayLines.at(-1) !== arrayLine) {
      this.#arrayLines.push(arrayLine);
      this.#used.add(arrayLine);
    }
    this.#used.add(row);
    const body = row.length > LONG_ROW ? `&& . "$STEP_FOLDER"/${quote(this.put(`${row}\n`))}` : row;
    this.#rows[this.#slot % TABLE] = `row_array=${this.#arrayLines.length - 1} ${body}`;
  }

  /** Writes the last table, and a wrapper with the parts that the rows need. */
  flush(): void {
    this.#writeTable();
    writeFileSync(`${this.#folder}/wrapper.sh`, wrapperScript(this.#used));
  }

  #writeTable(): void {
    if (this.#arrayLines.length === 0) return;
    this.#rows.length = TABLE;
    const table = Math.floor((this.#slot % SHARD) / TABLE);
    const path = `${this.#folder}/${this.#shard}/rows.${table}`;
    writeFileSync(path, `${this.#rows.join("\n")}\n${this.#arrayLines.join("\n")}\n`);
    this.#rows = [];
    this.#arrayLines = [];
  }
}
