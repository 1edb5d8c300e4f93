// Writes the files of a step that its wrappers read.
import { writeFileSync } from "node:fs";
import type { Resources } from "../pipeline/model.js";
import { SHARD, TABLE } from "../store/paths.js";
import { addTo } from "../system/collections.js";
import { makeFolder } from "../system/files.js";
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

// The rest writes the lines that tell pack.sh how to run the elements of one submission.

/** A task of a group. Tasks that wait for the same tasks should share one list of them. */
export interface GroupTask<Task> {
  parents: Task[][];
}

/** The first line. `each` is the share of one worker. */
export function packSettings(parallel: number, each: Resources): string {
  const { cpus = 1, memoryMb = 0, gpus } = each;
  const kilobytes = Math.ceil(memoryMb * 1024);
  const share = `run_share_cpus=${cpus} run_share_kb=${kilobytes} run_share_gpus=${gpus?.count ?? 0}`;
  return `run_parallel=${parallel} ${share}`;
}

/**
 * The line of one element of a group, whose tasks come parents first. A task waits for lists of
 * parents, which are named `p1`, `p2` and so on, so that 1,000 tasks that need 1,000 others make
 * 2,000 entries. pack.sh takes tasks from the end of a list, so lists are written backwards.
 */
export function groupOrder<Task extends GroupTask<Task>>(
  tasks: Task[],
  slotOf: (task: Task) => number,
): string {
  const nextOf = new Map<string, string[]>();
  const waits = new Map<string, number>();
  const listNames = new Map<Task[], string>();

  function waitFor(before: string[], name: string): void {
    for (const earlier of before) addTo(nextOf, earlier, name);
    if (before.length > 1) waits.set(name, before.length);
  }

  const nameOfTask = (task: Task): string => String(slotOf(task));

  function nameOfList(list: Task[]): string {
    if (list.length === 1) return nameOfTask(list[0]!);
    if (!listNames.has(list)) {
      listNames.set(list, `p${listNames.size + 1}`);
      waitFor(list.map(nameOfTask), listNames.get(list)!);
    }
    return listNames.get(list)!;
  }

  for (const task of tasks) waitFor(task.parents.map(nameOfList), nameOfTask(task));
  const ready = tasks.filter(({ parents }) => parents.length === 0).map(nameOfTask);
  const waiting = [...nextOf].map(([name, next]) => `[${name}]='${next.reverse().join(" ")}'`);
  return [
    `__flow_ready=(${ready.reverse().join(" ")})`,
    `__flow_next=(${waiting.join(" ")})`,
    `__flow_waits=(${[...waits].map(([name, count]) => `[${name}]=${count}`).join(" ")})`,
  ].join(" ");
}
