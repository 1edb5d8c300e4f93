// Grid Engine, driven through qsub, qstat, qconf, qrls, qalter, qdel and qacct.
import type { Resources } from "../../pipeline/model.js";
import { chunk, formatRange, toRanges } from "../../system/collections.js";
import type {
  Accounting,
  ArrayScheduler,
  Ceiling,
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
  askOnce,
  type Client,
  cancelInBatches,
  checkResult,
  maxLimit,
  qsubTime,
  refuseReserved,
  submitFailure,
} from "../shared/client.js";
import { helperRequest } from "../shared/raw-arguments.js";
import {
  assumedCell,
  type Cell,
  instancesIn,
  mostSlotsOnOneHost,
  type QueueInstance,
  readCell,
  readInstances,
  type Section,
} from "./cell.js";
import { cellName, GRID_ENGINE, refusePbs, sgeClient } from "./client.js";
import { readAccounting } from "./qacct.js";
import { type QstatTarget, QueueReader } from "./qstat.js";
import { classifyOptions, qsubCommand, queueFor, queuesOf, RESERVED } from "./qsub.js";

/** A client gives up on a frozen qmaster after two minutes. */
const QSUB_SECONDS = 150;
const IDS_PER_CALL = 2000;

export function sge(
  context: Context,
  client: Client = sgeClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, workdir, runId } = context;
  const section = (site.sections.sge ?? {}) as Section;
  const args = section.args ?? [];
  let cell = assumedCell(section);
  let instances: Promise<QueueInstance[]> | undefined;
  const reader = new QueueReader(client, () => (instances ??= readInstances(client)));

  const ownCell = askOnce((): Promise<Cell> => readCell(client, section));

  /** Never throws, since accounting must not. */
  async function memoryResource(): Promise<string> {
    return (
      section.memory ??
      (await ownCell().then(
        ({ memory }) => memory.name,
        () => "",
      ))
    );
  }

  const command = (submission: Submission, placement: StartConditions): string[] =>
    qsubCommand(submission, placement, { user, workdir, args, gpuQueue: site.gpuQueue, cell });

  return {
    name: "sge",
    takes: "submissions",

    cluster: (): Promise<string> => cellName(env),

    async limits(): Promise<Limits> {
      await refusePbs(env);
      instances = readInstances(client);
      cell = await ownCell();
      const all = await instances;
      return {
        maxArray: cell.maxArray ?? 75_000,
        maxDependencies: 10_000,
        maxQueued: cell.maxJobs,
        counts: "submissions",
        ceiling(resources: Resources, raw: string[] = []): Ceiling {
          const usable = instancesIn(all, queuesOf(resources, [...args, ...raw], site.gpuQueue));
          return {
            cpus: mostSlotsOnOneHost(usable),
            memoryMb: maxLimit(usable.map((one) => one.memoryMb)),
            seconds: maxLimit(usable.map((one) => one.seconds)),
          };
        },
      };
    },

    check(submission: Submission): void {
      refuseReserved(RESERVED, args, `the site file ${site.file}`, "qsub");
      refuseReserved(RESERVED, submission.raw, `job "${submission.job}"`, "qsub");
      command(submission, { hold: false, after: [] });
    },

    command,

    helperRequest: (jobs: JobRequest[]): JobRequest =>
      helperRequest(jobs, site, {
        classify: classifyOptions,
        queueFor: (resources) => queueFor(resources, site.gpuQueue),
      }),

    async submit(submission: Submission, placement: StartConditions): Promise<string> {
      const output = await client(command(submission, placement), QSUB_SECONDS);
      // A site's submit script may print lines of its own.
      const id = /^(\d+)\.\d+-\d+:\d+\s*$/m.exec(output.stdout)?.[1];
      if (output.status === 0 && id) return id;
      throw submitFailure(GRID_ENGINE, submission.job, output);
    },

    async release(ids: string[]): Promise<void> {
      for (const batch of chunk(ids, IDS_PER_CALL))
        checkResult(GRID_ENGINE, "release the held jobs", await client(["qrls", ...batch]));
    },

    pairs: "with-others",

    // No job has the id 0. `-hold_jid NONE` would be accepted, and change nothing.
    startNowCommand: ({ id }): string[] => ["qalter", "-hold_jid", "0", id],

    async requeue(id: string, delaySeconds: number): Promise<void> {
      const start = qsubTime(Date.now() + delaySeconds * 1000);
      checkResult(GRID_ENGINE, "delay the job", await client(["qalter", "-a", start, id]));
      checkResult(GRID_ENGINE, "requeue the job", await client(["qmod", "-rj", id]));
    },

    query: (): Promise<Queue> => reader.read(user, runId),

    accounting: (ended: FinishedElement[]): Promise<Accounting[]> =>
      readAccounting(client, ended, runId, memoryResource),

    async cancel(targets: QstatTarget[]): Promise<void> {
      const ids = (await reader.withoutGaps(targets)).flatMap(({ id, size, elements }) =>
        elements && elements.length < size
          ? toRanges(elements).map((range) => `${id}.${formatRange(range)}`)
          : [id],
      );
      await cancelInBatches(chunk(ids, IDS_PER_CALL), async (batch) =>
        checkResult(GRID_ENGINE, "delete the jobs", await client(["qdel", ...batch], 300)),
      );
    },

    elementId: ({ id, size }: SubmissionRef, element: number): string =>
      size > 1 ? `${id}.${element}` : id,
  };
}
