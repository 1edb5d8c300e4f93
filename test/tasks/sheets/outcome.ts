import { headline } from "../../../src/system/errors.js";
import { byId, expandText } from "../expanding.js";

/** The ids of a pipeline's tasks on one line, if it has no error, and then its problems. */
export async function outcomeOf(text, files = {}, ended = []) {
  const describe = (problem) => [
    `${problem.severity} ${headline(problem)}`,
    ...(problem.hint?.split("\n") ?? []),
  ];
  try {
    const tasks = await expandText(text, { files, ended });
    const ids = tasks.jobs.flatMap(({ name }) => Object.keys(byId(tasks, name, () => true)));
    return [ids.join(" "), ...tasks.warnings.flatMap(describe)];
  } catch (error) {
    if (!error.problems) throw error;
    return error.problems.flatMap(describe);
  }
}

/** The outcome of a pipeline with one sheet and one job, which is on line 4. */
export function outcome(files, source, job, run = "true") {
  return outcomeOf(`vars:\n  rows: { ${source} }\njobs:\n  a: { ${job}, run: '${run}' }\n`, files);
}
