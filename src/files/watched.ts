// What a task watches, as the pipeline and the disk are now: its inputs, the files that it names,
// and the variables that it inherits. It also says which changes never count.
import { realpathSync } from "node:fs";
import { bashScriptsOf, fillWord, type Script } from "../pipeline/script.js";
import type { WatchedAtSubmit } from "../store/model.js";
import { stampLine } from "../store/stamps.js";
import { groupBy } from "../system/collections.js";
import { inheritedBy } from "../tasks/called-scripts.js";
import type { TaskFile } from "../tasks/files.js";
import {
  type Code,
  type CodeFile,
  ImportFinder,
  isInstalled,
  languageOfProgram,
  MAX_FILES,
  SCRIPT_ENDING,
  stringsIn,
  surroundingsOf,
  variablesIn,
} from "../tasks/imports.js";
import {
  globsAmong,
  type Mention,
  mentionsFrom,
  ONLY_READS,
  OUTPUT_OPTION,
  type Use,
  WRITER,
} from "../tasks/mentions.js";
import { looksLikePath, type NamedPath } from "../tasks/named-paths.js";
import { compilePattern, matcher } from "../tasks/patterns.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { isWithin } from "./disk.js";
import { inherited, isWatchedVariable, variableHash } from "./inherited.js";
import type { FileContext } from "./manifest.js";

/** A longer list of files is stamped, stored and compared once for all the tasks that share it. */
export const MAX_SHORT_LIST = 100;

/** A path that a task names. Most are no file, and only looking tells. */
export interface NamedFile {
  path: string;
  what: "file" | "script" | "container image";
  /** How flow knew of it, such as `named by $fastq`. A script that `run` calls has none. */
  via: string | undefined;
  /** The script gives it to an option such as `-o`, or called code writes it. */
  looksWritten?: boolean;
  /** The script asks whether it exists, as with `[ -e FILE ]`. */
  isTested?: boolean;
  /** The answer chooses what the script does, so it runs without the file too. */
  isOptional?: boolean;
  /** Wherever it is named, it only decides whether the script fails or waits. */
  onlyGuards?: boolean;
  /** It is false if the script's words give it only to commands that read, such as `cat`. */
  mayBeWritten?: boolean;
  /** The script's pattern, if that alone names the file. */
  glob?: string;
  /** Only other code names it. */
  isImported?: boolean;
}

/** The short lists come joined into one. A long list is the same array for all that share it. */
export interface Lists<T> {
  short: T[];
  long: T[][];
}

const watches = new WeakMap<object, Map<JobTasks, JobWatch>>();

/** It is made once for each job of an analysis. */
export function watchOf(context: FileContext, job: JobTasks): JobWatch {
  const ofJobs = remembered(watches, context.listing, () => new Map<JobTasks, JobWatch>());
  return remembered(ofJobs, job, () => new JobWatch(context, job));
}

export function remembered<Key, Value>(
  known: { get(key: Key): Value | undefined; set(key: Key, value: Value): unknown },
  key: Key,
  work: () => Value,
): Value {
  const value = known.get(key) ?? work();
  known.set(key, value);
  return value;
}

export class JobWatch {
  readonly #context: FileContext;
  readonly #job: JobTasks;
  readonly #inputPaths = new WeakMap<TaskFile[], string[]>();
  readonly #inputRoots = new WeakMap<TaskFile[], TaskFile[]>();
  readonly #listings = new Map<string, string[]>();
  readonly #filesOfLists = new WeakMap<NamedPath[], NamedFile[]>();
  readonly #matches = new Map<string, NamedFile[]>();
  readonly #ignoreTests = new Map<string, (path: string) => boolean>();
  #ancestors: Set<string> | undefined;
  #finder: ImportFinder | undefined;
  #shared: SharedNames | undefined;
  #atSubmit: Submitted | undefined;

  constructor(context: FileContext, job: JobTasks) {
    this.#context = context;
    this.#job = job;
  }

  // Inputs

  /** The paths of `inputs`, without its patterns. */
  inputs(task: number): Lists<string> {
    const lists: Lists<string> = { short: [], long: [] };
    for (const part of this.#job.hasInputs ? this.#job.inputParts(task) : []) {
      if (part.length <= MAX_SHORT_LIST) lists.short.push(...plainPaths(part));
      else lists.long.push(remembered(this.#inputPaths, part, () => plainPaths(part)));
    }
    return lists;
  }

  /** The files in the input folders and of the patterns. Equal inputs give the same array. */
  listed(task: number): string[] {
    const { files, listing } = this.#context;
    const isRoot = ({ path, isPattern }: TaskFile): boolean =>
      isPattern || files.stat(path)?.isFolder === true;
    const roots = (this.#job.hasInputs ? this.#job.inputParts(task) : []).flatMap((part) =>
      remembered(this.#inputRoots, part, () => part.filter(isRoot)),
    );
    const key = [...roots.map(({ path }) => path), "", ...this.ignored(task)].join("\0");
    return remembered(this.#listings, key, () => {
      const paths = roots.flatMap(({ path, isPattern }) =>
        isPattern ? listing.expand(path) : path,
      );
      return files.below(paths, (folder) => this.isIgnored(task, folder));
    });
  }

  // Named files

  /** All that the task names, with the code that its scripts pull in. */
  named(task: number): Lists<NamedFile> {
    const inputs = this.inputs(task).short;
    const isOther = ({ path }: { path: string }): boolean =>
      !inputs.includes(path) && !this.isOwn(task, path);
    const found = new Map<string, NamedFile>();
    for (const file of this.#sharedNames().files) if (isOther(file)) found.set(file.path, file);
    const long: NamedFile[][] = [];
    for (const { paths, bucketing } of this.#job.namedPaths.lists) {
      const list = paths(task);
      if (list.length > MAX_SHORT_LIST) long.push(this.#longList(list));
      else if (bucketing.count > 1)
        for (const named of list.filter(isOther)) this.#addWithImports(found, named);
    }
    for (const matches of this.#rawFiles(task)) {
      if (matches.length > MAX_SHORT_LIST) long.push(matches);
      else
        for (const file of matches)
          if (!found.has(file.path) && isOther(file)) found.set(file.path, file);
    }
    return { short: [...found.values()], long };
  }

  /** Whether the task names a file that exists, has no stamp and is no task's output. */
  namesUnstampedFile(task: number, isStamped: (path: string) => boolean): boolean {
    const { files, tasks } = this.#context;
    const isRaw = ({ path }: { path: string }): boolean =>
      (/[./]/.test(path) || files.hasName(path)) &&
      !isStamped(path) &&
      !tasks.outputIndex.ownerOf(path) &&
      !this.inputs(task).short.includes(path) &&
      files.stat(path)?.isFile === true;
    // Status asks this of every task, and `named` is costly, so a rough test comes first.
    const mayHaveOne =
      this.#sharedNames().files.some(isRaw) ||
      this.#job.namedPaths.of(task).some(isRaw) ||
      this.#rawFiles(task).some((list) => list.some(isRaw));
    if (!mayHaveOne) return false;
    const { short, long } = this.named(task);
    return [short, ...long].some((list) => list.some(isRaw));
  }

  /** The patterns in the script's words and in its code, but for those of files that it does not read. */
  #globs(task: number): NamedPath[] {
    const inWords = this.#job.scriptGlobs.lists.flatMap(({ paths }) => paths(task));
    return [...inWords.filter(readsMatches), ...this.#sharedNames().globs];
  }

  /** For each glob, and each column of `$FLOW_ROWS`: the files that exist and that no task makes. */
  #rawFiles(task: number): NamedFile[][] {
    const inCells = this.#job.rowPaths.lists.map(({ paths }) => {
      const cells = paths(task);
      return remembered(this.#filesOfLists, cells, () =>
        cells
          .filter(({ path }) => this.#isRaw(path))
          .map(({ path, via }): NamedFile => ({ path, what: "file", via: describeVia(via) })),
      );
    });
    return [...this.#globs(task).map((glob) => this.#matchesOf(glob)), ...inCells];
  }

  /** A task's output is left out, since its maker is a need of the task that matches it. */
  #matchesOf({ path: glob, via }: NamedPath): NamedFile[] {
    return remembered(this.#matches, glob, () =>
      this.#context.listing
        .expand(glob)
        .filter((path) => this.#isRaw(path))
        .map((path): NamedFile => ({ path, what: "file", via: `matched in ${via}`, glob })),
    );
  }

  #isRaw(path: string): boolean {
    const { files, tasks } = this.#context;
    if (tasks.outputIndex.ownerOf(path) || !this.#mayBeWatched(path)) return false;
    return files.stat(path)?.isFile === true;
  }

  /** For a file that is gone. There is none if all matches are gone, so that data can be archived. */
  formerMatch(task: number, path: string): NamedFile | undefined {
    const { listing } = this.#context;
    const glob = this.#globs(task).find(
      (each) => matcher(each.path)(path) && listing.expand(each.path).length > 0,
    );
    return glob && { path, what: "file", via: `matched in ${glob.via}`, glob: glob.path };
  }

  find(task: number, path: string): NamedFile | undefined {
    const { short, long } = this.named(task);
    return [short, ...long].flatMap((list) => list.find((file) => file.path === path) ?? [])[0];
  }

  /** The paths in the words and values that are the same in all of the job's tasks. */
  #sharedNames(): SharedNames {
    if (this.#shared) return this.#shared;
    const { job, namedPaths } = this.#job;
    const own = bashScriptsOf(job);
    const found = new Map<string, NamedFile>();
    const code: CodeFile[] = [];
    for (const { paths, bucketing } of namedPaths.lists) {
      if (bucketing.count > 1 || paths(0).length > MAX_SHORT_LIST) continue;
      for (const named of paths(0)) code.push(...this.#addWithImports(found, named, true));
    }
    const language = languageOfProgram(job.run.interpreter ?? "");
    const inline = [
      ...own.flatMap(({ script, key }) => this.#imports().ofInlineCode(script, key)),
      ...(language ? this.#imports().ofText(job.run.text, language, "run") : []),
    ];
    code.push(...this.#addCode(found, inline));
    for (const text of job.run.interpreter ? stringsIn(job.run.text) : []) {
      if (text !== "" && !/[\0\n]|:\/\//.test(text))
        code.push(...this.#addWithImports(found, { path: text, via: "run" }, true));
    }
    const held = own.flatMap(({ script }) => this.#imports().inlineCode(script));
    const inRun = job.run.interpreter ? [...held, job.run] : held;
    for (const each of inRun) {
      code.push(...this.#addCode(found, this.#addMentions(found, each, describeVia("run"))));
    }

    const scripts = [...own, ...code].flatMap(({ script }) => script ?? []);
    const other = [...code, ...inRun];
    const variables = this.#inheritedIn(scripts, other);
    for (const { script, key } of own) {
      for (const word of script.words) {
        if (!/^(command|argument|read|value)$/.test(word.role) || word.literal) continue;
        const path = fillWord(word, ({ name, operator = "" }) =>
          variables.has(name) && /^(:?[-=?])?$/.test(operator)
            ? inherited(this.#context, name)
            : undefined,
        );
        if (path?.startsWith("/")) this.#addWithImports(found, { path, via: key }, true);
      }
    }
    const globs = other.flatMap((each) => {
      const via = "path" in each ? each.path : "run";
      return globsAmong(this.#readIn(each)).map((path) => ({ path, via }));
    });
    for (const glob of [...this.#job.scriptGlobs.shared.filter(readsMatches), ...globs]) {
      const matches = this.#matchesOf(glob);
      if (matches.length > MAX_SHORT_LIST) continue;
      for (const file of matches) if (!found.has(file.path)) found.set(file.path, file);
    }
    this.#shared = { files: [...found.values()], scripts, code: other, globs, variables };
    return this.#shared;
  }

  /** Adds a path, and gives the code that it holds. Only a shared path is worth opening to see. */
  #addWithImports(found: Map<string, NamedFile>, named: NamedPath, isShared = false): CodeFile[] {
    const { path, via, command, option = "" } = named;
    const isSkipped = !this.#mayBeWatched(path) || (isShared && this.#leadsToInstalled(path));
    if (isSkipped && via !== "container") return [];
    const isSourced = command === "." || command === "source";
    const looksLikeCode = isSourced || command === "" || SCRIPT_ENDING.test(path);
    const language = isSourced ? "shell" : undefined;
    const code = looksLikeCode || isShared ? this.#imports().ofFile(path, language) : [];
    const file: NamedFile = { path, what: "file", via: describeVia(via), ...found.get(path) };
    if (via === "container") Object.assign(file, { what: "container image", via: undefined });
    else if (looksLikeCode || code.length > 0) file.what = "script";
    if (file.what === "script" && file.via === describeVia("run")) file.via = undefined;
    if (OUTPUT_OPTION.test(option) || WRITER.test(command ?? "")) file.looksWritten = true;
    if (command === "[") file.isTested = true;
    if (named.isOptional) file.isOptional = true;
    file.onlyGuards = named.guards && (!found.has(path) || file.onlyGuards);
    if (!via.startsWith("$")) {
      file.mayBeWritten ||= !ONLY_READS.test(command ?? "") && !READING_OPTION.test(option);
    }
    // A word names it, so it is no longer only a match or an import.
    file.glob = file.isImported = undefined;
    found.set(path, file);
    return this.#addCode(found, code);
  }

  /** Gives the code again, with that of the scripts which it spells out, and so may start. */
  #addCode(found: Map<string, NamedFile>, code: CodeFile[]): CodeFile[] {
    const all: CodeFile[] = [];
    for (let level = code; level.length > 0 && all.length <= MAX_FILES; ) {
      for (const { path, via } of level) {
        if (found.has(path) || !this.#mayBeWatched(path)) continue;
        found.set(path, { path, what: "script", via, isImported: true });
      }
      all.push(...level);
      level = level.flatMap((file) => this.#addMentions(found, file, `named in ${file.path}`));
    }
    return all;
  }

  /** Gives the code of the scripts that are new among the paths. */
  #addMentions(found: Map<string, NamedFile>, code: Code, via: string): CodeFile[] {
    const started: CodeFile[] = [];
    const { files, tasks } = this.#context;
    for (const [path, mentions] of groupBy(this.#mentionsIn(code), (each) => each.path)) {
      const has = (wanted: Use): boolean => mentions.some(({ use }) => use === wanted);
      const isTested = has("guard") || has("tested") || has("optional");
      if (!found.has(path)) {
        if (tasks.outputIndex.ownerOf(path) || !this.#mayBeWatched(path)) continue;
        if (!(files.stat(path)?.isFile ?? isTested) || this.#leadsToInstalled(path)) continue;
        found.set(path, { path, what: "file", via, mayBeWritten: false, onlyGuards: true });
        if (SCRIPT_ENDING.test(path) && !has("written"))
          started.push(...this.#imports().ofFile(path));
      }
      const file = found.get(path)!;
      if (file.what !== "file") continue;
      if (has("written") || has("managed") || has("unknown")) file.mayBeWritten = true;
      if (mentions.some(({ use }) => use !== "guard")) file.onlyGuards = false;
      if (has("written")) file.looksWritten = true;
      if (isTested) file.isTested = true;
      if (has("optional")) file.isOptional = true;
    }
    return started;
  }

  #mentionsIn(code: Code): Mention[] {
    return mentionsFrom(code, this.#imports().around.folders);
  }

  #readIn(code: Code): string[] {
    const read = this.#mentionsIn(code).filter(({ use }) => use !== "written" && use !== "managed");
    return [...new Set(read.map(({ path }) => path))];
  }

  /** The paths that may be read by the code that every task runs, beside the job's own bash. */
  get mentioned(): string[] {
    return [...new Set(this.#sharedNames().code.flatMap((code) => this.#readIn(code)))];
  }

  /** Most long lists are of samples' names, and every task would look for each of them. */
  #longList(list: NamedPath[]): NamedFile[] {
    const { files, tasks } = this.#context;
    return remembered(this.#filesOfLists, list, () =>
      list
        .filter(({ path }) => this.#mayBeWatched(path))
        .filter(({ path }) => files.stat(path)?.isFile || tasks.outputIndex.ownerOf(path))
        .map(({ path, via }): NamedFile => ({ path, what: "file", via: describeVia(via) })),
    );
  }

  #mayBeWatched(path: string): boolean {
    const { files, tasks } = this.#context;
    if (isInstalled(path, files.workdir) || /(^|\/)\.flow\//.test(path)) return false;
    // The output of a task that runs later cannot have gone into this one's result.
    const maker = tasks.outputIndex.ownerOf(path)?.job;
    if (maker) return this.isAncestor(maker);
    return looksLikePath(path) || files.hasName(path);
  }

  /** The `python` of a virtual environment is a link, whose target differs from host to host. */
  #leadsToInstalled(path: string): boolean {
    const { files } = this.#context;
    if (files.link(path) === undefined || !files.stat(path)) return false;
    return isInstalled(realpathSync(files.absolute(path)), files.workdir);
  }

  #imports(): ImportFinder {
    const { files, tasks } = this.#context;
    this.#finder ??= new ImportFinder(
      surroundingsOf(this.#job.job, files.workdir, this.#job.folder, tasks.singleValue),
    );
    return this.#finder;
  }

  /** The job's own bash, and the shell scripts that all its tasks call. */
  get shellScripts(): Script[] {
    return this.#sharedNames().scripts;
  }

  // Inherited variables

  /** Each name, and whether the script goes on when it is unset. */
  #inheritedIn(scripts: Script[], code: Code[]): Map<string, boolean> {
    const { job, exported, lists, unset, namedFiles } = this.#job;
    const own = new Set([...exported, ...lists, ...unset, ...job.env.map(([name]) => name)]);
    for (const { name } of namedFiles) own.add(name);
    const names = new Map<string, boolean>();
    const uses = scripts.flatMap((each) => [...inheritedBy(each, scripts)]);
    const isSet = (name: string): boolean => scripts.some(({ assigned }) => assigned.has(name));
    for (const { text = "", script } of code) {
      for (const name of script ? [] : variablesIn(text)) if (!isSet(name)) uses.push([name, true]);
    }
    for (const [name, mayBeUnset] of uses) {
      if (own.has(name) || !isWatchedVariable(name)) continue;
      names.set(name, names.get(name) || mayBeUnset);
    }
    return names;
  }

  /** By name: a hash of the value. An unset variable is there only if the script allows for that. */
  variables(): Record<string, string> {
    const hashes: Record<string, string> = {};
    for (const [name, mayBeUnset] of this.#sharedNames().variables) {
      const hash = variableHash(this.#context, name) ?? (mayBeUnset ? "unset" : undefined);
      if (hash) hashes[name] = hash;
    }
    return hashes;
  }

  // What a submit records

  /**
   * The submit stamps the files that all of the job's tasks name, so that a wrapper need only see
   * that they are older. The key of a checkpoint needs them all, so a job with `keep` has none.
   */
  get atSubmit(): Submitted {
    if (this.#atSubmit) return this.#atSubmit;
    const { files, tasks } = this.#context;
    const { job, folder } = this.#job;
    const paths = (job.keep?.length ? [] : this.#sharedNames().files)
      .map(({ path }) => path)
      .filter((path) => files.stat(path)?.isFile && !tasks.outputIndex.ownerOf(path));
    const variables = this.variables();
    const stored: WatchedAtSubmit = {};
    if (paths.length > 0) stored.stamps = paths.map((p) => stampLine("named", p, files.stamp(p)!));
    if (Object.keys(variables).length > 0) stored.variables = variables;
    if (folder !== ".") stored.folder = folder;
    this.#atSubmit = {
      paths: new Set(paths),
      stored: Object.keys(stored).length > 0 ? stored : undefined,
    };
    return this.#atSubmit;
  }

  // What does not count

  isAncestor({ name }: JobTasks): boolean {
    this.#ancestors ??= this.#context.tasks.jobGraph.withAncestors([this.#job.name]);
    return name !== this.#job.name && this.#ancestors.has(name);
  }

  /** Whether the path is among the task's `outputs` or `keep` paths, or inside one. */
  isOwn(task: number, path: string): boolean {
    const { outputIndex } = this.#context.tasks;
    const canonical = outputIndex.canonical(path);
    const isIn = (own: string): boolean => isWithin(canonical, outputIndex.canonical(own));
    return this.#job.outputs(task).some(isIn) || this.#job.keep(task).some(isIn);
  }

  /** The paths and patterns of `ignore`. */
  ignored(task: number): string[] {
    return this.#job.scope.list(this.#job.job.ignore ?? [])(task);
  }

  /** Whether no change to this file counts, because of its name or the job's `ignore`. */
  isIgnored(task: number, path: string): boolean {
    if (NEVER_COUNTS.test(path)) return true;
    const { outputIndex } = this.#context.tasks;
    const canonical = outputIndex.canonical(path);
    return this.ignored(task).some((written) => {
      const ignored = outputIndex.canonical(written);
      if (isWithin(canonical, ignored)) return true;
      if (!/[*?[{]/.test(ignored)) return false;
      const test = (): ((path: string) => boolean) =>
        matcher(compilePattern(ignored), { inside: true });
      return remembered(this.#ignoreTests, ignored, test)(canonical);
    });
  }
}

interface SharedNames {
  files: NamedFile[];
  /** The job's own bash, and the shell scripts that it calls. */
  scripts: Script[];
  /** All other code: called files, a `#!` script, and Python or R inside the bash. */
  code: Code[];
  /** The patterns in that code. */
  globs: NamedPath[];
  variables: Map<string, boolean>;
}

interface Submitted {
  paths: ReadonlySet<string>;
  stored: WatchedAtSubmit | undefined;
}

export function isIgnored(
  context: FileContext,
  job: JobTasks,
  task: number,
  path: string,
): boolean {
  return watchOf(context, job).isIgnored(task, path);
}

/** flow cannot look for a URL, and a parent that may fail may leave no output. */
export function mayBeMissing({ path, optional, onlyIfDone }: TaskFile): boolean {
  return Boolean(optional || onlyIfDone) || /^[a-z][a-z0-9+.-]*:\/\//.test(path);
}

function plainPaths(files: TaskFile[]): string[] {
  return files.filter(({ isPattern }) => !isPattern).map(({ path }) => path);
}

function describeVia(via: string): string {
  return via.startsWith("$") ? `named by ${via}` : `named in ${via}`;
}

function readsMatches({ command = "" }: NamedPath): boolean {
  return !READS_NO_MATCH.test(command);
}

const READING_OPTION = /^--(config|params)([-_]?(file|path))?$/;
const READS_NO_MATCH = /^(rm|rmdir|chmod|chgrp|chown|touch|\[)$/;

/**
 * Python's caches, NFS's and macOS's own files, and what vim, Emacs and nano keep beside a file.
 * Node cannot open a file whose name is not UTF-8, so such a name never counts either.
 */
const NEVER_COUNTS =
  /(^|\/)(__pycache__(\/|$)|(\.nfs[^/]*|\.DS_Store|\.[^/]*\.sw[a-p]|\.#[^/]*|#[^/]*#|[^/]*~)$)|\ufffd/;
