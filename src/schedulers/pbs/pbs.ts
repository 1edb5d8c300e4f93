// PBS Professional and OpenPBS. docs/pbs.md says what each of their habits means for a user.
import { userInfo } from "node:os";
import type { Resources } from "../../pipeline/model.js";
import { chunk, formatRange, toRanges } from "../../system/collections.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import type {
  Accounting,
  ArrayScheduler,
  Context,
  FinishedElement,
  JobRequest,
  Limits,
  Queue,
  StartConditions,
  Submission,
  SubmissionRef,
} from "../scheduler.js";
import {
  type Client,
  cancelInBatches,
  checkResult,
  failure,
  submitFailure,
} from "../shared/client.js";
import { helperRequest } from "../shared/raw-arguments.js";
import { checkCommands, PBS, type PbsObject, parseCount, pbsClient, subjobId } from "./client.js";
import {
  ceiling,
  maxDependencies,
  maxQueued,
  queueLimits,
  readCluster,
  readServer,
} from "./cluster.js";
import { explain, readJobs, readQueue, type Usage } from "./qstat.js";
import {
  checkArguments,
  classifyOptions,
  type QsubOptions,
  qsubCommand,
  queueFor,
  type Section,
} from "./qsub.js";

const IDS_PER_CALL = 500;
const DEFAULT_MAX_ARRAY_SIZE = 10_000;

type CancelTarget = SubmissionRef & { elements?: number[] };

export function pbs(
  context: Context,
  client: Client = pbsClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, runId } = context;
  const options: QsubOptions = {
    section: (site.sections.pbs ?? {}) as Section,
    hostResources: new Set(),
    gpuQueue: site.gpuQueue,
    umask: process.umask(),
  };
  let server: PbsObject | undefined;
  let usage: Usage[] = [];
  /** The jobs that were submitted since the last release. None of them can have ended. */
  const unreleased = new Set<string>();

  function command(submission: Submission, conditions: StartConditions): string[] {
    return qsubCommand(submission, conditions, options);
  }

  async function submit(submission: Submission, conditions: StartConditions): Promise<string> {
    const output = await client(command(submission, conditions));
    // A site's hook or wrapper script may print lines of its own.
    const id = /^\d+\[\]\.\S+/m.exec(output.stdout)?.[0];
    if (!id && submission.limit !== undefined && /illegal -J value/.test(output.stderr)) {
      const headline = `job "${submission.job}" has a "limit", which this version of PBS cannot keep`;
      throw failure("refused", headline, output);
    }
    if (!id) throw submitFailure(PBS, submission.job, output);
    // PBS accepts a job whose parent it has forgotten, and then deletes that job without a word.
    const parentMayBeGone = conditions.after.some((parent) => !unreleased.has(parent.id));
    if (parentMayBeGone && (await readJobs(client, [id])).length === 0) {
      const message = `PBS deleted job "${submission.job}" at once: a job that it waits for has gone`;
      throw new SchedulerError("stale", message);
    }
    unreleased.add(id);
    return id;
  }

  /** Where PBS hides other users' jobs, it lists none of them and reports no error. */
  async function checkJobsAreVisible(): Promise<void> {
    server ??= await readServer(client);
    if (server.attributes.query_other_jobs === "True") return;
    const message = `PBS does not show the jobs of ${user} to others (query_other_jobs is off)`;
    throw new SchedulerError("unreachable", message);
  }

  return {
    name: "pbs",
    takes: "submissions",
    command,
    submit,
    pairs: "never",
    // qalter itself must get the quotes, since it refuses an empty value.
    startNowCommand: ({ id }): string[] => ["qalter", "-W", 'depend=""', id],

    async cluster(): Promise<string> {
      server ??= await readServer(client);
      return server.name;
    },

    async limits(): Promise<Limits> {
      await checkCommands(env);
      const cluster = await readCluster(client);
      server = cluster.server;
      options.hostResources = cluster.hostResources;
      return {
        maxArray: parseCount(server.attributes.max_array_size) ?? DEFAULT_MAX_ARRAY_SIZE,
        maxDependencies: maxDependencies(cluster),
        maxQueued: maxQueued(server, user),
        queueLimits: (job) => queueLimits(cluster, queueFor(job, options), user, usage),
        counts: "elements",
        ceiling: (resources: Resources, raw: string[] = []) =>
          ceiling(cluster, queueFor({ resources, raw }, options), resources.nodes ?? 1),
      };
    },

    check(submission: Submission): void {
      checkArguments(options.section.args ?? [], `the site file ${site.file}`);
      checkArguments(submission.raw, `job "${submission.job}"`);
      const queue = queueFor(submission, options);
      if (queue?.includes("@")) {
        throw new InputError(
          `job "${submission.job}" names a server in its ` +
            `queue "${queue}", but a run uses one server`,
          "name only the queue, and choose the server with the variable PBS_SERVER",
        );
      }
      command(submission, { hold: false, after: [] });
    },

    helperRequest: (jobs: JobRequest[]): JobRequest =>
      helperRequest(jobs, site, {
        classify: classifyOptions,
        queueFor: (resources) => queueFor({ resources, raw: [] }, options),
      }),

    async release(ids: string[]): Promise<void> {
      unreleased.clear();
      for (const some of chunk(ids, IDS_PER_CALL)) {
        checkResult(PBS, "release the held jobs", await client(["qrls", ...some]));
      }
    },

    async query(): Promise<Queue> {
      const queue = await readQueue(client, user, runId);
      usage = queue.usage;
      if (usage.length === 0 && user !== userInfo().username) await checkJobsAreVisible();
      const used = usage.reduce((sum, { waiting, running }) => sum + waiting + running, 0);
      return { entries: queue.entries, used };
    },

    accounting: (ended: FinishedElement[]): Promise<Accounting[]> => explain(client, ended, runId),

    async cancel(targets: CancelTarget[]): Promise<void> {
      // Each call names one id. Given several, OpenPBS 23 may skip some and report success, and its
      // server crashes if the last of them is a queued subjob.
      const calls = targets.flatMap(qdelIds).map((id) => [id]);
      await cancelInBatches(calls, async (ids) =>
        checkResult(PBS, "delete the jobs", await client(["qdel", ...ids])),
      );
    },

    elementId: ({ id }: SubmissionRef, element: number): string => subjobId(id, element),
  };
}

/** The whole array, or each range of the subjobs that are named. */
function qdelIds({ id, size, elements }: CancelTarget): string[] {
  if (!elements || elements.length === size) return [id];
  return toRanges(elements).map((range) => subjobId(id, formatRange(range)));
}
