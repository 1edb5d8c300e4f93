// Writes a script that stands alone and gives one task what the wrapper would give it.
import type { Resources } from "../pipeline/model.js";
import { quote } from "../system/quote.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { type Fields, fieldAssignments, JobRows, resourceFields, type Store } from "./rows.js";
import { shellFunctions } from "./script.js";

export interface StandAloneTask {
  job: JobTasks;
  task: number;
  attempt: number;
  resources: Resources;
  workdir: string;
  /** The state's folder from the work directory, which `fresh` must not remove. */
  stateFolder: string;
  /** The site's `scratch`. */
  scratch: string | undefined;
  condaDir?: string;
  stateOf(job: JobTasks, task: number): string;
}

/** `run` runs the task. `shell` stops after its `setup`, and reads commands. */
export function standAloneScript(given: StandAloneTask, mode: "run" | "shell"): string {
  const { job, task, workdir, scratch } = given;
  const { interpreter, text: ownText } = job.job.run;
  const files: string[] = [];
  const store: Store = {
    put(text, extension = "sh") {
      const name = `part-${files.length + 1}.${extension}`;
      // A `#!` script is written once, where it is easy to edit.
      const word = interpreter && text === ownText ? '"$row_script"' : quoteLines(text);
      files.push(`printf %s ${word} >"$__flow_files/${name}"`);
      return name;
    },
    folder: "",
    folderVariable: "__flow_files",
    address: (parent, number) => `=${given.stateOf(parent, number)}`,
    isStandAlone: true,
    workdir,
    scratch,
    condaDir: given.condaDir,
  };
  const rows = new JobRows(job, store, { job, task: (number) => number });
  const { script, setup, ...rest } = rows.fields;
  const fields: Fields = { ...rest, ...resourceFields(given.resources), versions: undefined };
  const commands = rows.commands(task, { attempt: given.attempt, retriesLeft: 0 });
  const lines = [...fieldAssignments(fields), ...files, ...commands];
  const start = `start_task ${mode}\n`;
  return [
    "#!/bin/bash",
    "# Runs one task of a flow pipeline with the variables and files that it has in a run.",
    "# Nothing is recorded, and flow is not needed. `flow shell --print` wrote this file.",
    "",
    `WORK_FOLDER=${quote(workdir)}`,
    `STATE_FOLDER=${quote(given.stateFolder)}`,
    "",
    "set_row() {",
    `  row_setup=${quoteLines(String(setup))}`,
    `  row_script=${quoteLines(interpreter ? ownText : String(script))}`,
    ...lines.map((line) => `  ${line}`),
    "}",
    "",
    "# The rest is from flow's wrapper.",
    shellFunctions([...lines, start].join("\n")),
    start,
  ].join("\n");
}

/** Like `quote`, but a script keeps its lines, so that it can be read and edited. */
function quoteLines(text: string): string {
  const hasOtherControls = /[^\P{Cc}\n\t]/u.test(text);
  return hasOtherControls ? quote(text) : `'${text.replaceAll("'", "'\\''")}'`;
}
