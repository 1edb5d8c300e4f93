// Reads the environment files that jobs name with `conda`. engine/conda.ts builds them.
import { createHash } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isMap, isSeq, parseDocument } from "yaml";
import type { Offset, Site } from "../pipeline/model.js";
import { errorCode, InputError } from "../system/errors.js";
import { quote } from "../system/quote.js";
import type { SourceReader } from "./file-cache.js";
import { fill } from "./sources.js";
import type { JobTasks, TaskGraph } from "./task-graph.js";

export interface CondaFile {
  /** From the work directory, or absolute. */
  path: string;
  at: Offset;
  /** Of all that decides what is installed. It names the environment's folder. */
  digest: string;
}

/** The file in an environment that activates it. It is written last, so it shows a whole build. */
export const ACTIVATE = "flow-activate.sh";

/** These match an entry of an environment's `pip` list, or a line of a file of requirements. */
const PIP_FILE = /^\s*(?:-[rc] *|--(?:requirement|constraint)[ =]+)(?:file:)?([^\s#]+)/gm;
const PIP_LOCAL_PACKAGE = /^\s*(?:(?:-e|--editable)[ =]+(?!\S*:\/\/)|\.\.?(?![\w.])|file:)/m;

/** The entries of an environment's `pip` list, a line each. The solver reports a file's mistakes. */
function pipLines(environment: string): string {
  const list = parseDocument(environment, { schema: "failsafe" }).get("dependencies");
  const lists = isSeq(list) ? list.items.map((item) => isMap(item) && item.get("pip")) : [];
  return lists.flatMap((pip) => (isSeq(pip) ? pip.items.map(String) : [])).join("\n");
}

/** Throws InputError. */
export function condaDigest(path: string, workdir: string): string {
  const read = (name: string): string => {
    try {
      return readFileSync(resolve(workdir, name), "utf8");
    } catch (error) {
      const why = { ENOENT: "there is no such file", EISDIR: "it is a folder" }[errorCode(error)!];
      throw new InputError(`cannot read ${name}: ${why ?? (error as Error).message}`);
    }
  };
  const hash = createHash("sha256");
  const files = new Set([path]);
  for (const file of files) {
    const text = read(file);
    hash.update(`${text}\0`);
    const lines = file === path ? pipLines(text) : text;
    // Another project with the same file would install other code, so it gets its own environment.
    if (PIP_LOCAL_PACKAGE.test(lines)) hash.update(realpathSync(resolve(workdir, dirname(path))));
    for (const [, name = ""] of lines.matchAll(PIP_FILE)) {
      if (!name.includes("://")) files.add(isAbsolute(name) ? name : join(dirname(file), name));
    }
  }
  return hash.digest("hex").slice(0, 16);
}

/** Fills in `conda` for the graph and its jobs, whose fingerprints gain the file's digest. */
export function addEnvironments(
  graph: TaskGraph,
  reader: SourceReader,
  report: (at: Offset, message: string, hint?: string) => void,
): void {
  for (const { name, conda } of graph.order) {
    if (!conda) continue;
    const { at, names } = conda;
    const several = names.find((one) => graph.singleValue(one) === undefined);
    if (several !== undefined) {
      report(at, `a job has one conda environment, so \${${several}} must be a single value`);
      continue;
    }
    const path = fill(conda, (one) => graph.singleValue(one)!);
    if (path === "") continue;
    try {
      const digest = reader.remember(["conda", path], () => condaDigest(path, reader.workdir));
      graph.conda.set(name, { path, at, digest });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const hint = '"conda" takes an environment file. Activate a ready-made one in "setup".';
      report(at, error.message, hint);
    }
  }
  for (const [name, file] of graph.conda) {
    const job = graph.byName.get(name);
    if (!job) continue;
    job.conda = file;
    job.fingerprint.recipe.parts.conda = file.digest;
  }
}

/** Machines of several kinds may share a home folder. */
export function environmentFolder(
  { digest }: CondaFile,
  { condaDir }: Pick<Site, "condaDir">,
): string {
  return join(condaDir ?? join(homedir(), ".cache", "flow", "conda"), `${digest}-${process.arch}`);
}

/** A job's `setup`, after the command that activates its environment. */
export function activatedSetup(job: JobTasks, site: Pick<Site, "condaDir">): string {
  const setup = job.job.setup?.text ?? "";
  if (!job.conda) return setup;
  // It stays on the first line, so that bash's messages have the user's own line numbers.
  return `. ${quote(join(environmentFolder(job.conda, site), ACTIVATE))}; ${setup}`;
}
