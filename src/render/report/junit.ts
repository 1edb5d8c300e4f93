// The run as JUnit XML, for CI systems.

import { logTail } from "../../api/failures.js";
import type { History, TaskHistory as Task } from "../../api/history.js";
import type { State } from "../../types.js";
import { attributes, escaped } from "../markup.js";
import { cause } from "../states.js";
import { groupBy } from "../text.js";
import { duration } from "./usage.js";

type Outcome = "passed" | "failure" | "error" | "skipped";

const OUTCOMES: Record<State, Outcome> = {
  done: "passed",
  failed: "failure",
  cancelled: "error",
  unknown: "error",
  blocked: "skipped",
  new: "skipped",
  outdated: "failure",
  queued: "skipped",
  running: "skipped",
};

/** JUnit XML: a suite for each job and a case for each task. */
export function* junitReport({ status, tasks, mask }: History): Generator<string> {
  yield '<?xml version="1.0" encoding="UTF-8"?>';
  yield `<testsuites name="${escaped(status.pipeline)}" ${totals(tasks)}>`;
  for (const [job, own] of groupBy(tasks, (task) => task.job)) {
    yield `  <testsuite name="${escaped(job)}" ${totals(own)}>`;
    for (const task of own) yield testCase(task, status.pipeline, mask);
    yield "  </testsuite>";
  }
  yield "</testsuites>";
}

function outcomeOf({ state, isAskedFor }: Task): Outcome {
  return state === "outdated" && !isAskedFor ? "skipped" : OUTCOMES[state];
}

function totals(tasks: Task[]): string {
  const sums = { passed: 0, failure: 0, error: 0, skipped: 0 };
  for (const task of tasks) sums[outcomeOf(task)]++;
  const time = tasks.reduce((sum, task) => sum + seconds(task), 0).toFixed(3);
  const { failure: failures, error: errors, skipped } = sums;
  return attributes({ tests: tasks.length, failures, errors, skipped, time });
}

function seconds(task: Task): number {
  const last = task.attempts.at(-1);
  return last && outcomeOf(task) !== "skipped" ? (duration(last) ?? 0) : 0;
}

function logLines(path: string): string[] {
  const { lines, isCut } = logTail(path);
  return [...(isCut ? ["(Only the end of the log is shown.)"] : []), ...lines, `Log: ${path}`];
}

function testCase(task: Task, pipeline: string, mask: History["mask"]): string {
  const classname = `${pipeline}.${task.job}`;
  const time = seconds(task).toFixed(3);
  const opening = `    <testcase ${attributes({ classname, name: task.id, time })}`;
  const outcome = outcomeOf(task);
  if (outcome === "passed") return `${opening}/>`;
  const what = task.state === "failed" ? cause(task) : task.state;
  const message = escaped(task.detail && task.detail !== what ? `${what}: ${task.detail}` : what);
  const text = outcome === "skipped" || task.log === null ? [] : mask(logLines(task.log));
  const body = text.map(escaped).join("\n");
  const inner =
    outcome === "skipped"
      ? `<skipped message="${message}"/>`
      : `<${outcome} type="${task.reason ?? task.state}" message="${message}">${body}</${outcome}>`;
  return `${opening}>\n      ${inner}\n    </testcase>`;
}
