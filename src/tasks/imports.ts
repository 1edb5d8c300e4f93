// Finds the code that a script pulls in by a literal name, and so on down: what a shell script
// sources or calls, what Python imports, and what R and Julia source. It runs nothing, and it finds
// only files beside the scripts and in the project, so installed packages are never among them.
import { readFileSync, statSync } from "node:fs";
import { posix } from "node:path";
import type { Job } from "../pipeline/model.js";
import {
  bashScriptsOf,
  fillWord,
  parseScript,
  type Script,
  type Span,
  type Word,
} from "../pipeline/script.js";

/** One script's imports are followed this deep, to this many files, and in files of this size. */
const MAX_DEPTH = 20;
export const MAX_FILES = 1000;
const MAX_BYTES = 2 ** 20;
/** A script's own variables are followed through this many assignments. */
const MAX_ASSIGNMENTS = 8;

export const SCRIPT_ENDING =
  /\.(sh|bash|zsh|csh|py|r|rmd|qmd|pl|pm|rb|jl|awk|sed|m?js|lua|tcl|sql)$/i;

export type Language = "shell" | "python" | "r" | "julia";

/** Each language, its files' endings, and the programs that run it. */
const LANGUAGES: [Language, RegExp, RegExp][] = [
  ["shell", /\.(sh|bash)$/i, /^(source|\.|(ba|da|k|z)?sh)$/],
  ["python", /\.py$/i, /^(python[\d.]*|pypy3?|torchrun)$/],
  ["r", /\.(r|rmd|qmd)$/i, /^(Rscript|R)$/],
  ["julia", /\.jl$/i, /^julia$/],
];

/** The language of the program that a command or a `#!` line names. */
export function languageOfProgram(command: string): Language | undefined {
  const names = command.split(/\s+/).map((word) => posix.basename(word));
  return LANGUAGES.find(([, , program]) => names.some((name) => program.test(name)))?.[0];
}

export interface Code {
  /** It is absent for a file that is too large, or is in no language that flow reads. */
  text?: string;
  /** The parsed text of a shell script. */
  script?: Script;
}

export interface CodeFile extends Code {
  /** It is absolute, or starts at the work directory. */
  path: string;
  /** How flow knew of it, such as `imported by train.py`. It is empty for a script itself. */
  via: string;
}

interface InlineCode {
  text: string;
  language: Language;
  folders: string[];
}

/** Where a job's scripts run. */
export interface Surroundings {
  workdir: string;
  /** The folders that a relative name may start at: the work directory, and those of `cd`. */
  folders: string[];
  /** The job's own `PYTHONPATH`. */
  pythonPath: string[];
  /** The project's folders that the job adds to its `PATH`. */
  path: string[];
  /** The value of a variable that is the same in all of the job's tasks. */
  lookUp(name: string): string | undefined;
}

/** `folder` is `$FLOW_PIPELINE_DIR`, and `singleValue` gives the pipeline's plain variables. */
export function surroundingsOf(
  job: Job,
  workdir: string,
  folder: string,
  singleValue: (name: string) => string | undefined,
): Surroundings {
  const lookUp = (name: string): string | undefined => {
    if (name === PIPELINE_DIR) return folder;
    const { literals, names = [] } = job.env.find(([key]) => key === name)?.[1] ?? {};
    if (!literals) return singleValue(name);
    const values = names.map(singleValue);
    if (values.includes(undefined)) return undefined;
    return literals.map((text, n) => text + (values[n] ?? "")).join("");
  };
  const scripts = bashScriptsOf(job).map(({ script }) => script);
  const fill = (word: Word, otherwise?: string): string | undefined =>
    fillWord(word, ({ name }) => (name === "PWD" ? "." : (lookUp(name) ?? otherwise)));
  const folders = new Set<string>();
  for (const { words } of scripts.flatMap(({ commands }) => commands)) {
    const steps = words[0]!.folders.map((word) => fill(word));
    if (!steps.includes(undefined)) folders.add((steps as string[]).reduce(within, "."));
  }
  const foldersIn = (variable: string): string[] => {
    const assigned = scripts
      .flatMap(({ assignments }) => assignments)
      .flatMap(({ name, value }) => (name === variable && value ? (fill(value, "") ?? []) : []));
    return [lookUp(variable) ?? "", ...assigned]
      .flatMap((text) => text.replace(`${variable}=`, "").split(":"))
      .filter(Boolean);
  };
  const isInProject = (path: string): boolean =>
    path[0] !== "/" || [workdir, folder].some((top) => path.startsWith(`${top}/`));
  return {
    workdir,
    folders: [...new Set([...folders].reverse()).add(".")],
    pythonPath: foldersIn("PYTHONPATH"),
    path: foldersIn("PATH").filter(isInProject),
    lookUp,
  };
}

/** A file that some code pulls in. */
interface Link {
  path: string;
  verb: "sourced" | "called" | "imported";
  language?: Language;
  /** Where Python looks for modules, if the file is one. */
  roots?: string[];
}

/** Reads each file once. */
export class ImportFinder {
  readonly around: Surroundings;
  readonly #isFile = new Map<string, boolean>();
  readonly #found = new Map<string, CodeFile[]>();

  constructor(around: Surroundings) {
    this.around = around;
  }

  /** The script and all that it pulls in. Empty if the file is not code that can be read. */
  ofFile(path: string, language?: Language): CodeFile[] {
    if (!this.#found.has(path)) {
      this.#found.set(path, this.#follow([[{ path, verb: "called", language }, ""]]));
    }
    return this.#found.get(path)!;
  }

  /** All the code that a job's bash pulls in. */
  ofScript(script: Script, key: string = "run"): CodeFile[] {
    return this.#follow(this.#shellLinks(script, undefined).map((link) => [link, key]));
  }

  /** What a job's bash pulls in with no path: by `PATH`, `python -m`, `Rscript -e` and the like. */
  ofInlineCode(script: Script, key: string): CodeFile[] {
    return this.#follow(this.#inlineLinks(script, undefined).map((link) => [link, key]));
  }

  /** What a `run` with a `#!` line pulls in. */
  ofText(text: string, language: Language, key: string): CodeFile[] {
    return this.#follow(this.#linksIn(text, language, undefined).map((link) => [link, key]));
  }

  /** Goes breadth first, so that the limits leave out the most distant files. */
  #follow(start: [Link, from: string][]): CodeFile[] {
    const files = new Map<string, CodeFile>();
    let level = start;
    for (let depth = 0; depth <= MAX_DEPTH && level.length > 0; depth++) {
      const next: [Link, string][] = [];
      for (const [link, from] of level) {
        const { path, verb } = link;
        if (files.has(path) || files.size > MAX_FILES) continue;
        const text = this.#read(path);
        const language = text === undefined ? undefined : languageOf(link, text);
        if (from === "" && !language && !text?.startsWith("#!")) continue;
        const script = language === "shell" ? parseScript(text!) : undefined;
        files.set(path, {
          path,
          via: from && `${verb} by ${from}`,
          text: language && text,
          script,
        });
        if (!language) continue;
        for (const inner of this.#linksIn(text!, language, link)) next.push([inner, path]);
      }
      level = next;
    }
    return [...files.values()];
  }

  /** `file` is undefined for text of the pipeline itself. */
  #linksIn(text: string, language: Language, file: Link | undefined): Link[] {
    if (language === "shell") return this.#shellLinks(parseScript(text), file?.path);
    if (language === "python") return this.#pythonLinks(text, file);
    const own = file ? [posix.dirname(file.path)] : [];
    const code = withoutComments(text);
    if (language === "julia") {
      return [...code.matchAll(/\binclude\(([^\n]*)/g)].flatMap(([, rest]) =>
        this.#sourced(pathIn(rest!, this.around), [...own, ...this.around.folders], language),
      );
    }
    const sourced = [...code.matchAll(R_SOURCE)].flatMap(({ index, 0: call }) => {
      const path = pathIn(code.slice(index + call.length, index + call.length + 1000), this.around);
      return this.#sourced(path, [...this.around.folders, ...own], language);
    });
    // R runs this file of the folder that it starts in before any script.
    const profile = this.#firstFile(this.around.folders.map((each) => within(each, ".Rprofile")));
    return profile ? [...sourced, { path: profile, verb: "sourced", language }] : sourced;
  }

  /** The file in the first of the folders that has it. */
  #sourced(name: string | undefined, folders: string[], language: Language): Link[] {
    const path = name && this.#firstFile(folders.map((folder) => within(folder, name)));
    return path
      ? [{ path, verb: "sourced", language: SCRIPT_ENDING.test(path) ? language : undefined }]
      : [];
  }

  #shellLinks(script: Script, file: string | undefined): Link[] {
    const links: Link[] = [];
    for (const { words } of script.commands) {
      for (const [n, word] of words.entries()) {
        if (word.role !== "command" && word.role !== "argument") continue;
        const name = this.#fill(word, script, file);
        if (name === undefined) continue;
        const isSourced = script.sourced.includes(word);
        const language = n > 0 ? languageOfProgram(words[n - 1]!.literal ?? "") : undefined;
        const isCode = n === 0 ? name.includes("/") : language || SCRIPT_ENDING.test(name);
        const path = isCode && this.#firstFile(this.#placesOf(name, word, script, file));
        if (path) links.push({ path, verb: isSourced ? "sourced" : "called", language });
      }
    }
    return [...links, ...this.#inlineLinks(script, file)];
  }

  #inlineLinks(script: Script, file: string | undefined): Link[] {
    const imported = this.inlineCode(script, file).flatMap(({ text, language, folders }) =>
      language === "python"
        ? this.#pythonLinks(text, undefined, folders)
        : this.#linksIn(text, language, undefined),
    );
    return [...imported, ...script.commands.flatMap(({ name }) => this.#onPath(name))];
  }

  /** The `python` of a virtual environment is installed software, wherever it lies. */
  #onPath(name: string | undefined): Link[] {
    if (!name || name.includes("/") || this.around.path.length === 0) return [];
    const path = this.#firstFile(this.around.path.map((folder) => within(folder, name)));
    return path && !languageOfProgram(name) ? [{ path, verb: "called" }] : [];
  }

  /** The code of other languages that a shell script holds, and the folders where it may run. */
  inlineCode(script: Script, file?: string): InlineCode[] {
    const found: InlineCode[] = [];
    const textOf = ({ parts }: Word): string =>
      parts
        .map((part) => ("text" in part ? part.text : (this.around.lookUp(part.use.name) ?? "_")))
        .join("");
    for (const { words } of script.commands) {
      const languages = words.map((word) =>
        languageOfProgram(this.#fill(word, script, file) ?? ""),
      );
      const start = languages.findIndex(Boolean);
      const language = languages[start];
      if (!language || language === "shell") continue;
      const rest = words.slice(start + 1);
      const codes = rest.flatMap((word, n) => {
        const option = rest[n - 1]?.literal;
        if (option === "-m") return `import ${textOf(word)}.__main__`;
        return option === "-c" || option === "-e" ? textOf(word) : [];
      });
      // With no file to run, the program reads the here-document that follows.
      const hasFile = rest.some(({ literal = "" }) => SCRIPT_ENDING.test(literal));
      const document = script.words.find(({ role, at }) => role === "text" && at > words[0]!.at);
      if (document && codes.length === 0 && !hasFile) codes.push(textOf(document));
      const folders = this.#placesOf(".", words[0]!, script, file);
      for (const text of codes) found.push({ text, language, folders });
    }
    return found;
  }

  /** Where a word of a shell script may lead, after the script's own `cd`s. */
  #placesOf(name: Text, { folders }: Word, script: Script, file: string | undefined): string[] {
    const steps = [...folders.map((word) => this.#fill(word, script, file)), name];
    let places = file === undefined ? ["."] : this.around.folders;
    for (const step of steps) {
      if (step?.startsWith(FROM_WORKDIR)) places = [posix.normalize(step.slice(1))];
      else if (step?.startsWith("/")) places = [posix.normalize(step)];
      else places = step === undefined ? [] : places.map((folder) => within(folder, step));
    }
    return places;
  }

  /** A word's text. One that starts with the script's or the pipeline's folder is marked. */
  #fill({ parts }: Word, script: Script, file: string | undefined, depth = 0): Text | undefined {
    const own = file === undefined ? undefined : FROM_WORKDIR + posix.dirname(file);
    let text = "";
    for (const part of parts) {
      let value: string | undefined;
      if (part.kind === "text") value = part.text;
      else if (part.kind === "computed" && /dirname.*(\$\{?0|BASH_SOURCE)/s.test(part.text)) {
        value = own && own + (/\)"?((?:\/\.\.)+)/.exec(part.text)?.[1] ?? "");
      } else if (part.kind === "variable") {
        const { name, operator } = part.use;
        const assignments = script.assignments.filter((each) => each.name === name);
        const assigned = assignments.length === 1 ? assignments[0]!.value : undefined;
        if (name === "0" || name === "BASH_SOURCE") value = operator === "%" ? own : undefined;
        else if (name === "PWD") value = ".";
        else if (name === PIPELINE_DIR) value = FROM_WORKDIR + this.around.lookUp(name);
        else if (assignments.length === 0) value = this.around.lookUp(name);
        else if (assigned && depth < MAX_ASSIGNMENTS) {
          value = this.#fill(assigned, script, file, depth + 1);
        }
      }
      if (value === undefined) return undefined;
      text += value;
    }
    return text;
  }

  /** `folders` are where Python runs, if that is known better than for the job as a whole. */
  #pythonLinks(text: string, file: Link | undefined, folders = this.around.folders): Link[] {
    const code = withoutComments(text).replace(/\\\r?\n/g, " ");
    const own = file && posix.dirname(file.path);
    const added = [
      ...code.matchAll(/\bsys\.path\.(?:insert\(\s*\d+\s*,|append\()([^\n]*)/g),
    ].flatMap(([, rest]) => {
      const name = pathIn(rest!, this.around) ?? ".";
      // The call may count from the script's folder, from the one above it or from where it runs.
      const starts = own === undefined ? folders : [own, within(own, ".."), ...folders];
      return starts.map((folder) => within(folder, name));
    });
    const inherited = file?.roots ?? [...(own ? [own] : []), ...this.around.pythonPath, ...folders];
    const roots = [...new Set([...inherited, ...added])];

    const modules: string[] = [];
    for (const [, from, list, called] of code.matchAll(PYTHON_IMPORT)) {
      const names = (list ?? called!).split(",").map((name) => /[\w.]+/.exec(name)?.[0] ?? "");
      const prefix = from === undefined ? "" : from.endsWith(".") ? from : `${from}.`;
      modules.push(...names.map((name) => prefix + name));
    }
    return modules.flatMap((module) => {
      const dots = /^\.*/.exec(module)![0].length;
      const parts = module.slice(dots).split(".").filter(Boolean);
      const starts = dots === 0 ? roots : own ? [within(own, "../".repeat(dots - 1))] : [];
      const files = starts.map((root) => this.#moduleFiles(root, parts)).find((list) => list[0]);
      return (files ?? []).map(
        (path): Link => ({ path, verb: "imported", language: "python", roots }),
      );
    });
  }

  /** For `a.b.c`: the files of `a`, of `a.b` and of `a.b.c`, as far as they exist. */
  #moduleFiles(root: string, parts: string[]): string[] {
    return parts.flatMap((_, n) => {
      const base = within(root, parts.slice(0, n + 1).join("/"));
      return this.#firstFile([`${base}/__init__.py`, `${base}.py`]) ?? [];
    });
  }

  #firstFile(paths: string[]): string | undefined {
    return paths.find((path) => {
      if (!this.#isFile.has(path)) this.#isFile.set(path, this.#sizeOf(path) !== undefined);
      return this.#isFile.get(path) && !isInstalled(path, this.around.workdir);
    });
  }

  #sizeOf(path: string): number | undefined {
    try {
      const found = statSync(within(this.around.workdir, path), { throwIfNoEntry: false });
      return found?.isFile() ? found.size : undefined;
    } catch {
      // The word is too long for a name, or leads through a folder that cannot be entered.
      return undefined;
    }
  }

  #read(path: string): string | undefined {
    if ((this.#sizeOf(path) ?? Infinity) > MAX_BYTES) return undefined;
    try {
      return new TextDecoder().decode(readFileSync(within(this.around.workdir, path)));
    } catch {
      return undefined;
    }
  }
}

/** A word's text, which starts with `FROM_WORKDIR` if no `cd` can change what it names. */
type Text = string;
const FROM_WORKDIR = "\0";
const PIPELINE_DIR = "FLOW_PIPELINE_DIR";

const R_SOURCE =
  /(?<![\w.])(?:source|sys\.source|sourceCpp|render|knit)\s*\((?:\s*(?:file|input)\s*=)?/g;
const PYTHON_IMPORT =
  /(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^()]*\)|[ \t*][^\r\n;]*)|\bimport_module\(\s*["']([\w.]+)["']/gm;
const STRING = /"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'/;
const STRING_OR_COMMENT = new RegExp(`"""[^]*?"""|'''[^]*?'''|${STRING.source}|#.*`, "g");
const TOKEN = new RegExp(`${STRING.source}|[(),]`, "g");

/** Python's long strings go too, since they are mostly its documentation. */
export function withoutComments(text: string): string {
  return text.replace(STRING_OR_COMMENT, (found) => (/^(#|"""|''')/.test(found) ? "" : found));
}

/** The quoted strings of a script that is not bash. They stand where bash has words. */
export function stringsIn(text: string): string[] {
  return quotedIn(withoutComments(text)).map(({ value }) => value);
}

/** The same, each with its place. The code must have no comments. */
export function quotedIn(code: string): (Span & { value: string })[] {
  return Array.from(code.matchAll(new RegExp(STRING, "g")), (match) => {
    const { 0: whole, 1: double, 2: single, index } = match;
    return { value: double ?? single!, at: index, end: index + whole.length };
  });
}

/** The variables that such a script reads from its environment by literal names. */
export function variablesIn(text: string): string[] {
  const lookUps = /\b(?:environ(?:\.get)?|getenv|ENV)\s*[[({]\s*["']?(\w+)["']?\s*[\])},]/g;
  return Array.from(withoutComments(text).matchAll(lookUps), ([, name]) => name!);
}

/**
 * The path that the first argument of a call spells. Its strings are joined, as `file.path`,
 * `here`, `joinpath` and `os.path.join` do. What else it holds is taken for a folder to start at.
 */
function pathIn(argumentsText: string, around: Surroundings): string | undefined {
  const parts: string[] = [];
  let depth = 0;
  for (const [token, double, single] of argumentsText.matchAll(TOKEN)) {
    const text = double ?? single;
    if (text === PIPELINE_DIR) parts.push(around.lookUp(text)!);
    else if (text !== undefined) {
      // In `paste0(folder, "/a.R")` the slash does not start the path.
      parts.push(depth > 0 && /^\/[^/]*$/.test(text) ? `.${text}` : text);
    } else if (token === "(") depth++;
    else if (depth === 0) break;
    else if (token === ")") depth--;
  }
  return parts.length > 0 ? posix.join(...parts) : undefined;
}

function languageOf({ path, language }: Link, text: string): Language | undefined {
  const byEnding = LANGUAGES.find(([, ending]) => ending.test(path))?.[0];
  return byEnding ?? language ?? languageOfProgram(/^#!(.*)/.exec(text)?.[1] ?? "");
}

function within(folder: string, path: string): string {
  return path.startsWith("/") ? path : posix.join(folder, path);
}

const PACKAGE_FOLDER = /(^|\/)((site|dist)-packages|renv|packrat|etc\/profile\.d)\//;
const SYSTEM_FOLDER =
  /^\/(usr|s?bin|lib\w*|etc|proc|sys|dev|run|nix)\/|^\/(opt|cvmfs)\/(.*\/)?(s?bin|etc|lib\w*|init)\//;

/** Installed software is not watched, and neither is what differs from host to host. */
export function isInstalled(path: string, workdir: string): boolean {
  if (path.includes("/") && PACKAGE_FOLDER.test(path)) return true;
  return path.startsWith("/") && SYSTEM_FOLDER.test(path) && !path.startsWith(`${workdir}/`);
}
