// Reads the files that a pipeline includes, and gathers their variables, templates and jobs.

import { realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, normalize, relative, resolve } from "node:path";
import { InputError } from "../system/errors.js";
import { Diagnostics, problemAt, quoted } from "./diagnostics.js";
import type { ExtraFile, Name, Offset } from "./model.js";
import {
  type JobText,
  type PipelineFile,
  readPipelineFile,
  type VarText,
} from "./pipeline-file.js";
import { readYamlText } from "./yaml/read.js";

/** For the pipeline, the files that it includes and its vars file together. */
export const LIMIT_MB = 10;
const MAX_FILES = 100;
const MAX_DEPTH = 10;

/** A job or template as one file writes it, with the `defaults` that cover it, weakest first. */
export interface Layer extends JobText {
  defaults: JobText[];
}

/**
 * For each name, what the files say of it. An included file comes before the one that includes it.
 */
export interface Definitions {
  vars: Map<string, VarText[]>;
  templates: Map<string, Layer[]>;
  jobs: Map<string, Layer[]>;
  /** The file's own `notify`, or else those of the files that it includes. */
  notify: NonNullable<PipelineFile["notify"]>[];
}

export class FileLoader {
  /**
   * Whether some file could not be read, so that a name may be missing through no fault of its own.
   */
  isIncomplete = false;
  mayLackVars = false;
  readonly #diagnostics: Diagnostics;
  readonly #workdir: string;
  /** By real path. A file that two others include is read once. */
  readonly #included = new Map<string, Definitions | undefined>();
  /** The files being read, from the main one down. */
  readonly #stack: { real: string; file: string }[] = [];
  /** Variables that two included files define, until a file that includes both settles it. */
  readonly #varClashes = new Map<string, () => void>();
  #end: Offset;

  /** `diagnostics` is that of the main file. It gets the other files, and their problems. */
  constructor(diagnostics: Diagnostics, workdir: string) {
    this.#diagnostics = diagnostics;
    this.#workdir = workdir;
    this.#end = diagnostics.text.length + 1;
  }

  /** `folder` is where the main file's includes start. */
  async definitionsOf(main: PipelineFile, folder: string): Promise<Definitions> {
    const { file } = this.#diagnostics;
    this.#stack.push({ real: realPath(file), file });
    const definitions = await this.#gather(main, folder, []);
    for (const report of this.#varClashes.values()) report();
    const [, second] = definitions.notify.filter(({ script }) => script);
    if (second) {
      const hint = `write notify in ${file}, which wins over both`;
      this.#diagnostics.error(second.at, "two included files have a notify script", hint);
    }
    return definitions;
  }

  /** Throws InputError if the file cannot be read. */
  async read(file: string, kind: ExtraFile["kind"]): Promise<PipelineFile | undefined> {
    const text = readYamlText(file, kind === "vars" ? "a vars file" : "a pipeline", LIMIT_MB);
    if (this.#end + text.length > LIMIT_MB * 2 ** 20) {
      throw new InputError(
        `cannot read ${file}: a pipeline's files together may be at most ${LIMIT_MB} MB`,
      );
    }
    const start = this.#end;
    this.#end += text.length + 1;
    const path = join(fromWorkdir(this.#workdir, dirname(file)), basename(file));
    const own = new Diagnostics(file, text);
    const content = await readPipelineFile(own, kind, start);
    this.#diagnostics.addFile({ kind, file, path, text, start }, own);
    return content;
  }

  async #gather(
    content: PipelineFile,
    folder: string,
    outerDefaults: JobText[],
  ): Promise<Definitions> {
    this.mayLackVars ||= content.mayLackVars;
    const defaults = [...outerDefaults, content.defaults];
    const all: Definitions = { vars: new Map(), templates: new Map(), jobs: new Map(), notify: [] };
    const ownVars = new Set(content.vars.map(({ name }) => name));
    for (const include of content.includes) {
      const other = await this.#include(include, folder, defaults);
      if (!other) {
        this.isIncomplete = true;
        continue;
      }
      const clash = (what: string, name: string, earlier: Name, hint: string): void => {
        const { place } = problemAt(this.#diagnostics, earlier.at, "");
        const files = `${include.name} and ${place!.file}:${place!.line}`;
        const message = `${files} both define the ${what} ${quoted(name)}`;
        this.#diagnostics.error(include.at, message, hint);
      };
      combine(all.vars, other.vars, (name, earlier) => {
        const hint = "define it in this file, which wins over both";
        this.#varClashes.set(name, () => clash("variable", name, earlier, hint));
      });
      combine(all.templates, other.templates, (...both) =>
        clash("template", ...both, "rename one"),
      );
      combine(all.jobs, other.jobs, (...both) => clash("job", ...both, "rename one"));
      all.notify = [...new Set([...all.notify, ...other.notify])];
    }
    if (content.notify) all.notify = [content.notify];
    for (const name of ownVars) if (all.vars.has(name)) this.#varClashes.delete(name);

    const layer = (text: JobText): Layer => ({ ...text, defaults });
    addOwn(all.vars, content.vars);
    addOwn(all.templates, content.templates.map(layer));
    addOwn(all.jobs, content.jobs.map(layer));
    return all;
  }

  async #include(
    { at, name }: Name,
    folder: string,
    defaults: JobText[],
  ): Promise<Definitions | undefined> {
    const diagnostics = this.#diagnostics;
    if (name === "") return diagnostics.error(at, "an entry of include is empty");
    if (/\$\{|^~\//.test(name)) {
      const hint = "write the full path, or one that starts at this file's folder";
      return diagnostics.error(at, "include takes no variables and no ~", hint);
    }
    const file = pathFrom(folder, name);
    const real = realPath(file);
    const open = this.#stack.findIndex((entry) => entry.real === real);
    if (open >= 0) {
      const files = [...this.#stack.slice(open).map((entry) => entry.file), file];
      return diagnostics.error(at, `a cycle of includes: ${files.join(" -> ")}`);
    }
    if (this.#included.has(real)) return this.#included.get(real);
    if (this.#stack.length > MAX_DEPTH) {
      return diagnostics.error(at, `includes are nested deeper than the limit of ${MAX_DEPTH}`);
    }
    if (this.#included.size >= MAX_FILES) {
      return diagnostics.error(at, `more files are included than the limit of ${MAX_FILES}`);
    }

    this.#included.set(real, undefined);
    let content: PipelineFile | undefined;
    try {
      content = await this.read(file, "include");
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      diagnostics.addProblems(at, error.problems);
    }
    if (!content) return undefined;
    this.#stack.push({ real, file });
    this.#included.set(real, await this.#gather(content, dirname(file), defaults));
    this.#stack.pop();
    return this.#included.get(real);
  }
}

/** `a/../b` is shortened only where no link makes it mean something else. */
function pathFrom(folder: string, path: string): string {
  const long = isAbsolute(path) ? path : `${folder}/${path}`;
  return realPath(normalize(long)) === realPath(long) ? normalize(long) : long;
}

/** Two files may bring one name only if what one says of it builds on what the other says. */
function combine<Text extends Name>(
  into: Map<string, Text[]>,
  other: Map<string, Text[]>,
  onClash: (name: string, earlier: Name) => void,
): void {
  for (const [name, texts] of other) {
    const earlier = into.get(name) ?? [];
    if (earlier.every((text) => texts.includes(text))) into.set(name, texts);
    else if (!texts.every((text) => earlier.includes(text))) onClash(name, earlier.at(-1)!);
  }
}

/** The lists are copied, since an included file's may be taken again by another file. */
function addOwn<Text extends Name>(into: Map<string, Text[]>, texts: Text[]): void {
  for (const text of texts) into.set(text.name, [...(into.get(text.name) ?? []), text]);
}

/** The path with its links followed. One that cannot be followed is only made absolute. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/**
 * A folder's path as a run stores it. It starts at the work directory, so that the two can be moved
 * together. It is absolute if they have only the root in common, or if a link would make `..`
 * wrong.
 */
export function fromWorkdir(workdir: string, folder: string): string {
  const [from, to] = [realPath(workdir), realPath(folder)];
  const path = relative(from, to) || ".";
  const sharesTopFolder = from.split("/")[1] === to.split("/")[1];
  return sharesTopFolder && realPath(resolve(workdir, path)) === to ? path : to;
}
