// Compares the pipeline with the run: the state of each task, and which tasks must run.
//
// A job whose variable is read `after` another job makes this go in rounds. The file may be read
// only once its producer is known to have ended, and not to be about to run again.

import { Disk } from "../files/disk.js";
import { withExistingAccepted } from "../rerun/accept-existing.js";
import type { Analysis } from "../rerun/analysis.js";
import { type LeaveOut, leaveOutTest } from "../rerun/leftover-readers.js";
import { Leftovers } from "../rerun/leftovers.js";
import { noReasons, POLICIES, type RunReason, type TaskRequest } from "../rerun/policy.js";
import { findTasksToRun } from "../rerun/reasons.js";
import { passOverHarmlessChanges } from "../rerun/results.js";
import { matchAttempts } from "../status/latest-attempts.js";
import type { QueueClient, QueueSnapshot } from "../status/queue.js";
import {
  computeTaskStates,
  isInQueue,
  isUnsubmitted,
  type TaskStates,
} from "../status/task-states.js";
import { addDigests, digestOf } from "../store/digest.js";
import type { Run } from "../store/history.js";
import { headline, InputError, type Problem } from "../system/errors.js";
import type { ProducerResult } from "../tasks/file-cache.js";
import { PatternLister } from "../tasks/patterns.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import { pastOutputs } from "./past-outputs.js";
import type { Params, PipelineSource } from "./source.js";

export interface AnalyzeOptions {
  source: PipelineSource;
  params: Params;
  client: QueueClient;
  /** The query may still be under way. The pipeline is expanded meanwhile. */
  queue: QueueSnapshot | Promise<QueueSnapshot>;
  /** Without this, only the states are worked out, and no input or output is looked at. */
  requestFor?(tasks: TaskGraph): TaskRequest;
}

type Producers = Map<string, ProducerResult>;

/** Reads records and files, and the scheduler's accounting where a task was killed. */
export async function analyze(run: Run, options: AnalyzeOptions): Promise<Analysis> {
  const { source, params, requestFor } = options;
  const files = new Disk(run.paths.workdir);
  const candidates = source.producerNames();
  const knownReasons = new Map<string, RunReason>();
  const unreadable: InputError[] = [];
  let producers: Producers = new Map();
  const outputsOf = pastOutputs(run, params.salt);
  let leaveOut: LeaveOut | undefined;
  for (;;) {
    const tasks = await source.tasks(params, producers, leaveOut);
    const states = await findStates(run, tasks, options);
    const leftovers = new Leftovers({ ...states, files }, outputsOf);
    await leftovers.loadForPatterns();
    // Which files are leftovers follows from the tasks, and the tasks may follow from a glob.
    if (source.dropLeftovers(leftovers.has)) continue;
    leaveOut = leaveOutTest(states, leftovers);
    const listing = new PatternLister(files.workdir, leftovers.has);
    const context = { ...states, files, leftovers, listing };
    const confirmed = passOverHarmlessChanges(context);
    const request = requestFor?.(tasks) ?? { command: "status" };
    if (request.acceptExisting) request.accept = withExistingAccepted(context, request);
    leftovers.accepted = request.accept;
    const reasons = requestFor ? findTasksToRun(context, request, knownReasons) : noReasons();
    const analysis: Analysis = { ...context, request, reasons, confirmed, producers, unreadable };

    const next = endedProducers(candidates, analysis);
    const lostProducer = [...producers.keys()].some((name) => !next.has(name));
    if (!lostProducer && next.size === producers.size) return analysis;
    // A task that was just expanded can make its producer run again, as by needing a missing
    // file. The task then leaves the graph, so the reasons are kept for the next round.
    if (lostProducer) rememberReasons(analysis, knownReasons);
    if (!POLICIES[request.command].failsOnRefusal) {
      for (const [name, error] of await findUnreadable(options, producers, next, leaveOut)) {
        candidates.delete(name);
        next.delete(name);
        unreadable.push(error);
      }
    }
    producers = next;
  }
}

export function cannotExpand({ problems }: InputError): string {
  return `cannot expand the jobs whose tasks are found at run time: ${problemText(problems[0]!)}`;
}

export function problemText(problem: Problem): string {
  return [headline(problem), problem.hint ?? []].flat().join("\n");
}

export const STOPPED_BRANCH = "a follow-up job stopped a branch";

/** What the last follow-up job was refused, or else the next one would be; and the next submit. */
export function refusalsOf(snapshot: Analysis & { refusal: InputError | undefined }): string[] {
  const { run, unreadable, refusal, states } = snapshot;
  const { steps, header } = run.history;
  // A later follow-up job may have other work, and then does not meet the stopped branch again.
  const ofUser = steps.findLastIndex((step) => step.header.command !== "follow-up");
  const earlier = steps.slice(ofUser + 1).flatMap((step) => step.header.refusals ?? []);
  const stopped = earlier.filter((text) => text.startsWith(STOPPED_BRANCH));
  const isOver = stopped.length === 0 || states.every((state) => state === "done");
  const last = header?.refusals ?? unreadable.map(cannotExpand);
  const ofFollowUp = [...new Set([...(isOver ? [] : stopped), ...last])];
  const problem = refusal?.problems.find(({ severity }) => severity === "error");
  return problem
    ? [...ofFollowUp, `a submit would be refused: ${problemText(problem)}`]
    : ofFollowUp;
}

async function findStates(
  run: Run,
  tasks: TaskGraph,
  options: AnalyzeOptions,
): Promise<TaskStates> {
  const attempts = matchAttempts(tasks, run.history);
  const queue = await options.queue;
  await run.records.load(attempts.latest.uncompactedArrays());
  for (;;) {
    const states = computeTaskStates({ run, queue, tasks, ...attempts });
    if (states.needExitCause.length === 0) return states;
    // A cause is fetched once for each element, so the loop ends.
    await options.client.fetchExitCauses(queue, states.needExitCause);
  }
}

function endedProducers(names: Set<string>, analysis: Analysis): Producers {
  const ended: Producers = new Map();
  for (const name of names) {
    const job = analysis.tasks.byName.get(name);
    const result = job && producerResult(job, analysis);
    if (result) ended.set(name, analysis.producers.get(name) ?? result);
  }
  return ended;
}

/** Undefined unless the job has been submitted, has ended, and is not about to run again. */
function producerResult(job: JobTasks, analysis: Analysis): ProducerResult | undefined {
  const { request, reasons, states, latest } = analysis;
  if (POLICIES[request.command].submits && reasons.countByJob.has(job)) return undefined;
  const result: ProducerResult = { version: 0, succeeded: true };
  let hasBegun = job.count === 0;
  let isUnfinished = false;
  forEachTask(job, (task) => {
    const number = job.offset + task;
    const state = request.accept?.[number] ? "done" : states[number]!;
    hasBegun ||= state !== "new";
    isUnfinished ||= isUnsubmitted(state) || isInQueue(state);
    result.succeeded &&= state === "done";
    if (!latest.arrayOf(number)) return;
    const digest = digestOf(latest.attemptKeyOf(number)) + (state === "done" ? 1 : 0);
    // What was read of its files no longer holds, if one of them has been edited since.
    const isEdited = reasons.acceptedAnew.has(number);
    result.version = addDigests(result.version, isEdited ? digest + 1 : digest);
  });
  return hasBegun && !isUnfinished ? result : undefined;
}

function rememberReasons({ reasons }: Analysis, known: Map<string, RunReason>): void {
  for (const job of reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const reason = reasons.of[job.offset + task];
      if (reason) known.set(job.taskIndex.id(task), reason);
    });
  }
}

/** The producers that are new in `next` and whose files make the expansion fail. */
async function findUnreadable(
  { source, params }: AnalyzeOptions,
  before: Producers,
  next: Producers,
  leaveOut: LeaveOut,
): Promise<Map<string, InputError>> {
  async function errorWith(producers: Producers): Promise<InputError | undefined> {
    try {
      await source.tasks(params, producers, leaveOut);
      return undefined;
    } catch (error) {
      if (error instanceof InputError) return error;
      throw error;
    }
  }

  const errors = new Map<string, InputError>();
  if (!(await errorWith(next))) return errors;
  const readable = new Map([...next].filter(([name]) => before.has(name)));
  for (const [name, result] of next) {
    if (before.has(name)) continue;
    const error = await errorWith(new Map([...readable, [name, result]]));
    if (error) errors.set(name, error);
    else readable.set(name, result);
  }
  return errors;
}
