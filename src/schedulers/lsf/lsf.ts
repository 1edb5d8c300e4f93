// IBM LSF and volclava, driven through bsub, bjobs, bresume, bmod, bkill and bhist.
import { chunk, formatRange, toRanges } from "../../system/collections.js";
import type { Output } from "../../system/process.js";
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
  askOnce,
  type Client,
  cancelInBatches,
  checkNotHidden,
  checkResult,
  isSelf,
  query,
  submitFailure,
  tokenIn,
} from "../shared/client.js";
import { groupOptions, helperRequest } from "../shared/raw-arguments.js";
import { entriesOf, listJobs, readAccounting } from "./bjobs.js";
import {
  type BsubOptions,
  bsubCommand,
  checkSubmission,
  classifyOptions,
  queueFor,
  toBsubOptions,
} from "./bsub.js";
import { bparamsCommand, flavourOf, LSF, lsfClient, parseSettings } from "./client.js";
import { killsForMemory, readCluster, toLimits } from "./cluster.js";

/** A site's esub script may take its time. */
const BSUB_SECONDS = 120;
const IDS_PER_CALL = 1000;
/** Ranges in one `id[…]`, which must stay under 256 characters. */
const RANGES_PER_ID = 12;

export function lsf(
  context: Context,
  client: Client = lsfClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, runId } = context;
  let known: BsubOptions | undefined;
  /** The ids, by name, of the jobs that were submitted and not yet released. */
  const unreleased = new Map<string, string>();
  let priorityNoted = false;
  const lsid = askOnce((): Promise<string> => query(client, LSF, ["lsid"]));

  function settings(): BsubOptions {
    if (!known) throw new Error("limits() must be called first");
    return known;
  }

  function command(submission: Submission, conditions: StartConditions): string[] {
    return bsubCommand(submission, conditions, settings(), new Date());
  }

  async function submit(submission: Submission, conditions: StartConditions): Promise<string> {
    const output = await client(command(submission, conditions), BSUB_SECONDS);
    // Sites add lines of their own, and BSUB_STDERR moves this one.
    const id = /^Job <(\d+)> is submitted/m.exec(`${output.stdout}\n${output.stderr}`)?.[1];
    if (id) {
      unreleased.set(submission.name, id);
      return id;
    }
    const error = submitFailure(LSF, submission.job, output);
    const narrowed = error.kind === "stale" && (await withoutForgotten(conditions, output, client));
    if (narrowed) return submit(submission, narrowed);
    throw error;
  }

  async function signal(program: string, ids: string[], action: string): Promise<void> {
    // The id 0 means all of the user's jobs.
    const valid = ids.filter((id) => /^[1-9]/.test(id));
    await cancelInBatches(chunk(valid, IDS_PER_CALL), async (batch) =>
      checkResult(LSF, action, await client([program, ...batch])),
    );
  }

  /**
   * A site's settings can make bsub repeat a request, and each copy can become a job. A copy that
   * ran first would let the real job end at once, and its children start early. Nothing has started
   * yet, so now is the time to look.
   */
  async function killCopies(): Promise<void> {
    const rows = unreleased.size > 0 ? await listJobs(client, ["-u", user]) : [];
    const copies = rows
      .filter(({ id, name = "" }) => (unreleased.get(name) ?? id) !== id)
      .map(({ id }) => id);
    unreleased.clear();
    await signal("bkill", [...new Set(copies)], "cancel the copies that it made of a job");
  }

  return {
    name: "lsf",
    takes: "submissions",
    command,
    submit,
    pairs: "with-others",
    startNowCommand: ({ id }): string[] => ["bmod", "-wn", id],

    // The master is left out of the name, because LSF moves it from host to host.
    cluster: async (): Promise<string> =>
      /cluster name is <?([^\s>]+)/.exec(await lsid())?.[1] ?? "",

    helperRequest: (jobs: JobRequest[]): JobRequest =>
      helperRequest(jobs, site, {
        classify: classifyOptions,
        queueFor: (resources) => queueFor(resources, known ?? site),
      }),

    async limits(): Promise<Limits> {
      known = toBsubOptions(await readCluster(client, user, env, lsid()), site);
      return toLimits(known, ({ resources, raw }) => {
        const given = groupOptions([...settings().args, ...raw]).findLast(
          ([flag]) => flag === "-q",
        );
        return given?.[1] ?? queueFor(resources, settings()) ?? env.LSB_DEFAULTQUEUE;
      });
    },

    check(submission: Submission): void {
      checkSubmission(submission, settings(), site);
      if (priorityNoted || !submission.resources.priority || settings().maxPriority) return;
      priorityNoted = true;
      context.note?.("priority has no effect here, since LSF's MAX_USER_PRIORITY is not set");
    },

    async release(ids: string[]): Promise<void> {
      await killCopies();
      await signal("bresume", ids, "release the held jobs");
    },

    async query(open: SubmissionRef[]): Promise<Queue> {
      const rows = await listJobs(client, ["-u", user]);
      const tokens = rows.map(({ name = "" }) => tokenIn(name, runId));
      await checkNotHidden(LSF, user, open, tokens, async () => {
        const parameters = await query(client, LSF, bparamsCommand(flavourOf(await lsid())));
        const level = Number(parseSettings(parameters).SECURE_JOB_INFO_LEVEL);
        // At level 1 everyone can still list every job.
        return level > 1 && !isSelf("root") && `SECURE_JOB_INFO_LEVEL=${level}`;
      });
      // LSF's own cap is on pending jobs alone.
      const counted =
        site.maxQueued === undefined ? rows.filter(({ state }) => state !== "running") : rows;
      return { entries: await entriesOf(rows, runId, client), used: counted.length };
    },

    async accounting(ended: FinishedElement[]): Promise<Accounting[]> {
      const flavour = await lsid().then(flavourOf, () => undefined);
      return readAccounting(client, ended, { flavour, killsForMemory: killsForMemory(env) });
    },

    cancel(targets: (SubmissionRef & { elements?: number[] })[]): Promise<void> {
      const ids = targets.flatMap(({ id, size, elements }) =>
        elements && elements.length < size
          ? chunk(toRanges(elements), RANGES_PER_ID).map(
              (ranges) => `${id}[${ranges.map(formatRange).join(",")}]`,
            )
          : [id],
      );
      return signal("bkill", ids, "cancel the jobs");
    },

    elementId: ({ id }: SubmissionRef, element: number): string => `${id}[${element}]`,
  };
}

/**
 * LSF forgets an array element by element, and then refuses a dependency on it even though the rest
 * still runs. Planning again would not help, so this narrows that dependency to what is left.
 * Undefined if nothing is.
 */
async function withoutForgotten(
  conditions: StartConditions,
  refusal: Output,
  client: Client,
): Promise<StartConditions | undefined> {
  const id = /^(\d+)(?:\[[^\]]*\])?: No matching job/m.exec(refusal.stderr)?.[1];
  const refused = conditions.after.find((dependency) => dependency.id === id);
  if (!refused) return undefined;
  const wanted = refused.elements && new Set(refused.elements);
  const elements = (await listJobs(client, [refused.id]))
    .flatMap(({ element }) => element ?? [])
    .filter((element) => wanted?.has(element) ?? true);
  if (elements.length === 0 || elements.length === wanted?.size) return undefined;
  const narrowed = { id: refused.id, kind: "any" as const, elements };
  return {
    ...conditions,
    after: conditions.after.map((dependency) => (dependency === refused ? narrowed : dependency)),
  };
}
