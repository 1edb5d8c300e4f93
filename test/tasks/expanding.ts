import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { loadPipeline } from "../../src/pipeline/load.js";
import { expand } from "../../src/tasks/expand.js";
import { SourceReader } from "../../src/tasks/file-cache.js";
import { applySet } from "../../src/tasks/sources.js";
import { forEachTask } from "../../src/tasks/task-graph.js";

export async function expandText(
  text,
  {
    files = {},
    set = {},
    salt = "salt",
    ended = [],
    prepare = (_folder) => {},
    checks = true,
  } = {},
) {
  const folder = mkdtempSync(join(tmpdir(), "flow-expand-"));
  try {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
    prepare(folder);
    const earlier = await loadPipeline("p.yaml", text);
    const reader = new SourceReader(folder, () => ({}), false);
    const options = {
      reader,
      salt,
      ended: new Map(ended.map((job) => [job, { version: 1, succeeded: true }])),
      defaults: {},
      earlier,
      checkOutputsIn: checks ? folder : undefined,
    };
    return await expand(await applySet(earlier.pipeline, set), options);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Something of each task of a job, by its id. */
export function byId(tasks, name, describe) {
  const job = tasks.byName.get(name);
  const found = {};
  forEachTask(job, (task) => {
    found[job.taskIndex.id(task)] = describe(job, task);
  });
  return found;
}

/** What each task waits for. A `?` marks one that need not succeed. */
export function waitsIn(tasks) {
  const dependencies = (job, task) =>
    job
      .dependencies(task)
      .flatMap((dependency) =>
        dependency.tasks.map(
          (other) => dependency.job.taskIndex.id(other) + (dependency.toleratesFailure ? "?" : ""),
        ),
      )
      .sort();
  return Object.assign({}, ...tasks.jobs.map(({ name }) => byId(tasks, name, dependencies)));
}
