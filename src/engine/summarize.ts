import type { RunReasons } from "../status/run-reasons.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Counts, PlannedTask, SubmitResult } from "../types.js";
import type { Analysis } from "./analyze.js";

type Facts = Pick<
  SubmitResult,
  "pipeline" | "scheduler" | "dryRun" | "set" | "submissions" | "waiting" | "later"
>;

/** What a step tells its caller. */
export function outcomeOf(
  { taskStates, reasons: wishes, goal }: Analysis,
  facts: Facts,
): SubmitResult {
  const jobs: SubmitResult["jobs"] = [];
  const untouched: Counts = {};
  let accepted = 0;
  for (const job of taskStates.evidence.tasks.jobs) {
    const reasons = new Map<string, SubmitResult["jobs"][number]["reasons"][number]>();
    forEachTask(job, (task) => {
      const wish = wishes.of[job.offset + task];
      const standing = taskStates.standing[job.offset + task]!;
      const state = standing === "owed" ? "new" : standing;
      if (goal.accept?.[job.offset + task]) accepted++;
      else if (!wish) untouched[state] = (untouched[state] ?? 0) + 1;
      else if (reasons.has(wish.kind)) reasons.get(wish.kind)!.count++;
      else reasons.set(wish.kind, { count: 1, id: job.taskIndex.id(task), why: wish.why });
    });
    if (reasons.size > 0)
      jobs.push({ job: job.name, tasks: wishes.counts.get(job)!, reasons: [...reasons.values()] });
  }
  let tasks: PlannedTask[] | undefined;
  return {
    ...facts,
    jobs,
    accepted,
    untouched,
    get tasks(): PlannedTask[] {
      tasks ??= plannedTasks(taskStates.evidence.tasks.jobs, wishes);
      return tasks;
    },
  };
}

function plannedTasks(
  jobs: Analysis["taskStates"]["evidence"]["tasks"]["jobs"],
  wishes: RunReasons,
): PlannedTask[] {
  const tasks: PlannedTask[] = [];
  for (const job of jobs) {
    forEachTask(job, (task) => {
      const why = wishes.of[job.offset + task]?.why;
      if (why !== undefined)
        tasks.push({
          id: job.taskIndex.id(task),
          job: job.name,
          vars: job.taskIndex.vars(task),
          why,
        });
    });
  }
  return tasks;
}
