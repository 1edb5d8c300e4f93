// Writes the part of a row that gives a script its named inputs and outputs, and `$FLOW_VALUES`.
// What is known only when the task starts becomes calls of named-files.sh.
import { quote } from "../system/quote.js";
import { type FileList, isCertain, type NamedEntry, type TaskFile } from "../tasks/files.js";
import { type LabelArray, type Maker, partsOf } from "../tasks/gathers.js";
import type { PerTask } from "../tasks/scope.js";
import { type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";

export interface ListStore {
  /** Turns lists into bash, and writes a long list that many tasks share only once. */
  sharing<T>(write: (list: T[]) => string): (list: T[]) => string;
  /** Where a parent's records will be, or `=STATE` for one that has ended. */
  address(job: JobTasks, task: number): string;
}

/** The texts of one row, as they are put together. */
interface Row {
  vars: string[];
  lists: string;
  calls: string;
  /** Commands that each add to the JSON in `$row_values`. */
  json: string[];
}

export class NamedFileRows {
  readonly #job: JobTasks;
  readonly #store: ListStore;
  readonly #writers = new Map<FileList, Map<string, (files: TaskFile[]) => string>>();
  /** Many tasks may share one long list, which is then gone through once. */
  readonly #certain = new WeakMap<TaskFile[], boolean>();
  readonly #vars: (readonly [string, PerTask<string>])[];
  readonly #lists: PerTask<string>[];
  /** The task whose row is being written. */
  #task = 0;

  constructor(job: JobTasks, store: ListStore) {
    this.#job = job;
    this.#store = store;
    this.#vars = job.exported.map((name) => [name, job.scope.value(name)] as const);
    this.#lists = (job.getsValuesFile ? job.lists : []).map((name) => {
      const write = store.sharing((all: string[]) => addJson(`"${name}":${JSON.stringify(all)},`));
      const values = job.scope.all(name, (all) => all);
      return (task) => write(values(task));
    });
  }

  commands(task: number): string {
    const { namedFiles, getsValuesFile } = this.#job;
    const row: Row = { vars: [], lists: "", calls: "", json: [] };
    this.#task = task;
    if (getsValuesFile) {
      const vars = this.#vars.map(([name, value]) => `"${name}":${JSON.stringify(value(task))},`);
      row.json.push(addJson(`{"vars":{${vars.join("")}`), ...this.#lists.map((list) => list(task)));
      row.json.push(closeJson('},"outputs":{'));
    }
    for (const entry of namedFiles) if (entry.kind === "output") this.#add(row, entry);
    if (getsValuesFile) row.json.push(closeJson('},"inputs":{'));
    for (const entry of namedFiles) if (entry.kind === "input") this.#add(row, entry);

    let text = `row_vars+=(${row.vars.map(quote).join(" ")})`;
    if (row.lists) text += ` row_lists+=${quote(row.lists)}`;
    if (row.calls || getsValuesFile) text += ` row_named_files=${quote(row.calls || ":")}`;
    return [text, ...row.json].join(" && ");
  }

  #add(row: Row, entry: NamedEntry): void {
    const task = this.#task;
    const arrays = this.#job.gathers!.arrays.filter((array) => array.entry === entry);
    const hasFiles = (part: FileList): boolean => part.files(task).length > 0;
    const chosen = entry.choices.find(({ parts }) => parts.some(hasFiles));
    const parts = chosen?.parts.filter(hasFiles) ?? [];
    if (parts.some((part) => part.isRequiredIfChosen || !this.#isCertain(part.files(task)))) {
      row.calls += this.#calls(entry, arrays);
    } else if (entry.isArray) {
      row.lists += this.#array(entry.name, parts, (_, files) => files.map(({ path }) => path));
      for (const { name, variable } of arrays) {
        row.lists += this.#array(name, parts, (part) => this.#labels(part, variable) as string[]);
      }
      if (!this.#job.getsValuesFile) return;
      const json = parts.map((part) =>
        this.#shared(part, "json", (files) => addJson(this.#json(part, files))),
      );
      row.json.push(addJson(`"${entry.name}":[`), ...json, closeJson("],"));
    } else {
      const [part] = parts;
      row.vars.push(`${entry.name}=${part?.files(task)[0]?.path ?? ""}`);
      if (!this.#job.getsValuesFile) return;
      row.json.push(
        addJson(`"${entry.name}":${part ? this.#json(part, part.files(task)) : "null,"}`),
      );
    }
  }

  #isCertain(files: TaskFile[]): boolean {
    if (files.length === 1) return isCertain(files[0]!);
    if (!this.#certain.has(files)) this.#certain.set(files, files.every(isCertain));
    return this.#certain.get(files)!;
  }

  /** Writes one kind of text for a part's files. `write` is called for the current task. */
  #shared(part: FileList, kind: string, write: (files: TaskFile[]) => string): string {
    const writers = this.#writers.get(part) ?? new Map<string, (files: TaskFile[]) => string>();
    if (!writers.has(kind)) this.#writers.set(part, writers.set(kind, this.#store.sharing(write)));
    return writers.get(kind)!(part.files(this.#task));
  }

  #array(
    name: string,
    parts: FileList[],
    wordsOf: (part: FileList, files: TaskFile[]) => string[],
  ): string {
    // task.sh says why the task must know of an empty array.
    if (parts.length === 0) return `${name}=() __flow_empty=1; `;
    const additions = parts.map((part) =>
      this.#shared(part, `array ${name}`, (files) => `${name}+=(${words(wordsOf(part, files))})`),
    );
    return `${name}=() && ${additions.join(" && ")} || exit; `;
  }

  #labels(part: FileList, variable: string): (string | undefined)[] {
    return this.#job.gathers!.labelsOf(part, variable)(this.#task);
  }

  /** Each file's object, with a comma after it. */
  #json(part: FileList, files: TaskFile[]): string {
    const objects = files.map((file) => {
      const vars = this.#varsOf(this.#job.gathers!.makerOf(part, file));
      return `{"path":${JSON.stringify(file.path)},"vars":${vars}},`;
    });
    return objects.join("");
  }

  #varsOf(maker: Maker | undefined): string {
    if (!maker || !this.#job.getsValuesFile) return "{}";
    return JSON.stringify(maker.job.taskIndex.vars(maker.task));
  }

  /** The calls that set a name to the first of its choices that gives any file. */
  #calls(entry: NamedEntry, arrays: LabelArray[]): string {
    const choices = entry.choices.map(({ parts }) => {
      const calls = parts.map((part) =>
        this.#shared(part, "calls", (files) => `{ ${this.#addCalls(part, files, arrays)}:; }`),
      );
      const mustExist = parts.every(({ isRequiredIfChosen }) => isRequiredIfChosen);
      const isLast = parts.at(-1) === partsOf(entry).at(-1);
      if (mustExist) calls.push(isLast ? "require_files" : "{ ! has_files || require_files; }");
      return `has_files || { ${[...calls, ":"].join(" && ")}; } || return; `;
    });
    const names = [entry, ...arrays].map(({ name }) => name).join(" ");
    return `start_name ${names}; ${choices.join("")}${entry.isArray ? "name_array" : "name_text"}; `;
  }

  #addCalls(part: FileList, files: TaskFile[], arrays: LabelArray[]): string {
    const gathers = this.#job.gathers!;
    const columns = arrays.map(({ variable }) => this.#labels(part, variable));
    const calls = files.map((file, n) => {
      const labels = columns.map((column) => column[n]);
      const vars = this.#varsOf(gathers.makerOf(part, file));
      const add = file.isPattern ? "add_matches" : "add_file";
      const call = `${add} ${words([file.path, vars, ...defined(labels)])} || return; `;
      const { onlyIfDone: parent } = file;
      if (parent) return `add_if_done ${quote(parent.job.taskIndex.id(parent.task))} ${call}`;
      return file.isPattern && !part.makers ? this.#makerCalls(file, arrays, labels) + call : call;
    });
    return calls.join("");
  }

  /** Tells the wrapper of the outputs that a pattern may match, if it matters who made them. */
  #makerCalls(pattern: TaskFile, arrays: LabelArray[], own: (string | undefined)[]): string {
    const { gathers, getsValuesFile, job } = this.#job;
    const mayHaveFailed = jobToleratesFailure(job);
    if (!mayHaveFailed && !getsValuesFile && arrays.length === 0) return "";
    const calls = gathers!.outputsMatching(pattern).map((owner) => {
      const mayBeUndone = mayHaveFailed && owner.job !== this.#job;
      const record = mayBeUndone ? this.#store.address(owner.job, owner.task) : "=done";
      const labels = arrays.map(({ variable }, n) => own[n] ?? gathers!.valueIn(owner, variable));
      return `made_by ${words([owner.path, record, this.#varsOf(owner), ...defined(labels)])}; `;
    });
    return calls.join("");
  }
}

/** Every item has a comma after it, which JSON does not allow before a closing bracket. */
function closeJson(text: string): string {
  return `row_values=\${row_values%,}${quote(text)}`;
}

function addJson(text: string): string {
  return `row_values+=${quote(text)}`;
}

function words(texts: string[]): string {
  return texts.map(quote).join(" ");
}

/** `add_file` knows a missing label by their number. */
function defined(labels: (string | undefined)[]): string[] {
  return labels.filter((label) => label !== undefined);
}
