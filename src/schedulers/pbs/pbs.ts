// PBS Professional and OpenPBS. docs/pbs.md says what each of their habits means for a user.
import { homedir } from "node:os";
import type { Resources } from "../../pipeline/model.js";
import { chunk, formatRange, toRanges } from "../../system/collections.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import type { Output } from "../../system/process.js";
import type {
  Accounting,
  ArrayScheduler,
  Context,
  FinishedElement,
  JobRequest,
  Limits,
  Queue,
  Refusal,
  StartConditions,
  Submission,
  SubmissionRef,
} from "../scheduler.js";
import {
  type Client,
  cancelInBatches,
  checkNotHidden,
  checkResult,
  failure,
  submitFailure,
} from "../shared/client.js";
import { helperRequest } from "../shared/raw-arguments.js";
import { type Change, choices, findRefusal } from "../shared/site-rules.js";
import { checkCommands, PBS, type PbsObject, pbsClient, subjobId } from "./client.js";
import {
  type Cluster,
  ceiling,
  maxArray,
  maxDependencies,
  maxQueued,
  queueLimits,
  readCluster,
  readServer,
} from "./cluster.js";
import { explain, findSurvivors, readJobs, readQueue, type Usage } from "./qstat.js";
import {
  checkArguments,
  classifyOptions,
  qsubCommand,
  qsubOptions,
  queueFor,
  routeOf,
} from "./qsub.js";

const IDS_PER_CALL = 500;

type CancelTarget = SubmissionRef & { elements?: number[] };

export function pbs(
  context: Context,
  client: Client = pbsClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, runId } = context;
  let options = qsubOptions(site);
  let server: PbsObject | undefined;
  let usage: Usage[] = [];
  /** The jobs that were submitted since the last release. None of them can have ended. */
  const unreleased = new Set<string>();

  function command(submission: Submission, conditions: StartConditions): string[] {
    return qsubCommand(submission, conditions, options);
  }

  async function submit(submission: Submission, conditions: StartConditions): Promise<string> {
    const output = await client(command(submission, conditions));
    const id = jobIdIn(output);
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

  return {
    name: "pbs",
    takes: "submissions",
    command,
    submit,
    pairs: "never",
    startNowCommand: ({ id }): string[] => dependencyCommand(id, []),

    async cluster(): Promise<string> {
      server ??= await readServer(client);
      return server.name;
    },

    async limits(): Promise<Limits> {
      await checkCommands(env);
      const cluster = await readCluster(client);
      server = cluster.server;
      options = qsubOptions(site, cluster);
      return {
        maxArray: Math.max(1, maxArray(cluster)),
        maxArrayOf: (job) => Math.max(1, maxArray(cluster, routeOf(job, options))),
        maxDependencies: maxDependencies(cluster),
        maxQueued: maxQueued(server, user),
        queueLimits: (job) => queueLimits(cluster, routeOf(job, options), user, usage),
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

    async findRefusal(): Promise<Refusal | undefined> {
      const cluster = await readCluster(client);
      return findRefusal(site, {
        scheduler: "pbs",
        errors: PBS,
        maxArray: maxArray(cluster, routeOf({ resources: site.resources, raw: [] }, options)),
        // qsub cannot only test a job, so the job is held and then deleted.
        async offer(job, changed): Promise<Output> {
          const held = { hold: true, after: [] };
          const output = await client(qsubCommand(job, held, qsubOptions(changed, cluster)));
          const id = jobIdIn(output);
          if (id) checkResult(PBS, "delete the test job", await client(["qdel", id]));
          return { ...output, argv: output.argv.slice(0, output.argv.indexOf("--")) };
        },
        settings: async () => settingsToTry(cluster, context.workdir),
      });
    },

    async release(ids: string[]): Promise<void> {
      unreleased.clear();
      for (const some of chunk(ids, IDS_PER_CALL)) {
        checkResult(PBS, "release the held jobs", await client(["qrls", ...some]));
      }
    },

    async query(open: SubmissionRef[]): Promise<Queue> {
      const queue = await readQueue(client, user, runId);
      usage = queue.usage;
      const tokens = queue.entries.map(({ token }) => token);
      await checkNotHidden(PBS, user, open, tokens, async () => {
        // Whoever sees one job of the user's sees them all.
        if (usage.length > 0) return false;
        server ??= await readServer(client);
        return server.attributes.query_other_jobs !== "True" && "query_other_jobs is off";
      });
      const used = usage.reduce((sum, { waiting, running }) => sum + waiting + running, 0);
      return { entries: queue.entries, used };
    },

    accounting: (ended: FinishedElement[]): Promise<Accounting[]> => explain(client, ended, runId),

    async cancel(targets: CancelTarget[]): Promise<void> {
      const deleted = targets.map(({ id }) => id);
      for (const { id, parents } of await findSurvivors(client, deleted)) {
        await client(dependencyCommand(id, parents));
      }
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

/** Makes a job wait for these parents alone. */
function dependencyCommand(id: string, parents: string[]): string[] {
  // qalter itself must get the quotes, since it refuses an empty value.
  const value = parents.length > 0 ? `afterany:${parents.join(":")}` : '""';
  return ["qalter", "-W", `depend=${value}`, id];
}

/** The whole array, or each range of the subjobs that are named. */
function qdelIds({ id, size, elements }: CancelTarget): string[] {
  if (!elements || elements.length === size) return [id];
  return toRanges(elements).map((range) => subjobId(id, formatRange(range)));
}

/** A site's hook or wrapper script may print lines of its own. */
function jobIdIn({ stdout }: Output): string | undefined {
  return /^\d+(\[\]\.\S+|\.\S*[A-Za-z]\S*$)/m.exec(stdout)?.[0];
}

/** For each setting that a site may insist on, the values that `doctor` tries. */
function settingsToTry({ queues }: Cluster, workdir: string): Change[][] {
  const open = [...queues.values()]
    .filter(({ attributes }) => attributes.enabled === "True" && !attributes.from_route_only)
    .map(({ name }) => name);
  // A file system is named like a folder near the root, as in /eagle or /lus/eagle.
  const [, home = "home"] = homedir().split("/");
  const near = workdir.split("/").slice(1, 3);
  const lists = [...near.map((name) => [...new Set([home, name])].join(":")), home];
  return [
    choices(["select", "job-wide"], (resources) => ({ section: { resources } })),
    choices(lists, (list) => ({ args: ["-l", `filesystems=${list}`] })),
    choices(open, (queue) => ({ resources: { queue } })),
  ];
}
