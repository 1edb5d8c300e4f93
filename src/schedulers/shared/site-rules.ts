// Finds out, for `flow doctor --submit`, what a site insists on. flow offers the scheduler a few
// plain jobs, and changes settings of the site file until they are accepted.

import { setResource } from "../../pipeline/amounts.js";
import type { ResourceKey, Resources, SchedulerName, Site } from "../../pipeline/model.js";
import { type Output, transcript } from "../../system/process.js";
import type { Refusal, SiteFix, Submission } from "../scheduler.js";
import type { ErrorRules } from "./client.js";

/** Each try is a request to the scheduler, so a site that refuses everything gets only so many. */
const MAX_TRIES = 150;
const VALUES_PER_SETTING = 4;
const FOLLOW_UP: Resources = { cpus: 1, memoryMb: 512, seconds: 600 };

/** One setting of the site file, with one value. `args` are added to those that are there. */
export interface Change {
  resources?: Record<string, string>;
  section?: Record<string, string>;
  args?: string[];
  maxArray?: number;
}

export interface SiteRules {
  scheduler: SchedulerName;
  errors: ErrorRules;
  /** What the scheduler says that it allows. */
  maxArray: number;
  /** Offers a job as it would be sent at that site, and leaves none queued. */
  offer(job: Submission, site: Site): Promise<Output>;
  /** For each of the scheduler's own settings that a site may insist on, the values to try. */
  settings(): Promise<Change[][]>;
  /** The same for a job with a GPU. Absent where there is none. */
  gpuSettings?: Change[][];
}

/** Gives the first job that is refused under these changes. */
type Trial = (changes: Change[]) => Promise<Refused | undefined>;

interface Refused {
  what: string;
  output: Output;
}

export async function findRefusal(site: Site, rules: SiteRules): Promise<Refusal | undefined> {
  const { scheduler, errors, gpuSettings } = rules;
  const trial =
    (jobsOf: (site: Site) => Submission[]): Trial =>
    async (changes) => {
      const changed = changes.reduce((last, change) => withChange(last, change, scheduler), site);
      for (const job of jobsOf(changed)) {
        const output = await rules.offer(job, changed);
        if (output.status !== 0) return { what: job.job, output };
      }
      return undefined;
    };

  const plain = trial((changed) => plainJobs(changed, rules.maxArray));
  const refused = await plain([]);
  // No setting mends a full queue or a scheduler that does not answer, and the test job will
  // report those.
  if (refused && errors.failureKind(refused.output) !== "refused") return undefined;
  const changes = refused
    ? await search(plain, refused, [...commonSettings(site), ...(await rules.settings())])
    : [];

  let first = refused;
  if (changes && gpuSettings) {
    const gpuJob = trial(({ resources }) => [
      sample("a job with a GPU", { ...resources, queue: undefined, gpus: { count: 1 } }),
    ]);
    const withGpu: Trial = (more) => gpuJob([...changes, ...more]);
    const gpuRefused = await withGpu([]);
    // A refusal that nothing mends is no fault, since not every user may have a GPU.
    const more = gpuRefused && (await search(withGpu, gpuRefused, gpuSettings));
    if (more) first ??= gpuRefused;
    changes.push(...(more ?? []));
  }
  if (!first) return undefined;
  const text = `${errors.title} refuses ${first.what}\n${transcript(first.output)}`;
  return { text, fix: changes && toSiteFix(changes, scheduler) };
}

/** The first few of some values, as the choices for one setting. */
export function choices(values: string[], toChange: (value: string) => Change): Change[] {
  return [...new Set(values)].slice(0, VALUES_PER_SETTING).map(toChange);
}

function commonSettings({ resources, maxArray }: Site): Change[][] {
  return [
    resources.seconds ? [] : [{ resources: { time: "1h" } }],
    resources.memoryMb ? [] : [{ resources: { memory: "2G" } }],
    maxArray === 1 ? [] : [{ maxArray: 1 }],
  ];
}

/** A task that asks for nothing, a follow-up job, and an array. */
function plainJobs(
  { resources, followUp, maxArray = Infinity }: Site,
  allowed: number,
): Submission[] {
  const { account, queue } = resources;
  const jobs = [
    sample("a plain job", resources),
    sample("a follow-up job", { ...FOLLOW_UP, account, queue, ...followUp.resources }),
  ];
  if (Math.min(maxArray, allowed) > 1) jobs.push({ ...sample("an array", resources), size: 2 });
  return jobs;
}

function sample(job: string, resources: Resources): Submission {
  return {
    token: "doctor-0-0",
    name: "flow-doctor",
    job,
    size: 1,
    resources,
    raw: [],
    wrapper: ["/dev/null"],
    output: { folder: "/tmp", prefix: "flow-doctor.", suffix: ".log" },
  };
}

/**
 * Tries one change, then two, and so on. A site's filter names only the first fault that it finds,
 * so a change after which it says something new has probably mended one, and is built on first.
 */
async function search(
  trial: Trial,
  first: Refused,
  settings: Change[][],
): Promise<Change[] | undefined> {
  const all = settings.flat();
  const withOneMore = (changes: Change[]): Change[][] =>
    settings
      .filter((values) => !values.some((value) => changes.includes(value)))
      .flatMap((values) => values.map((value) => [...changes, value]));
  const wording = ({ what, output }: Refused): string =>
    `${what} ${output.stdout} ${output.stderr}`.replace(/\d+/g, "");
  const heard = new Set([wording(first)]);
  const tried = new Set<string>();
  const waiting = withOneMore([]);
  while (waiting.length > 0 && tried.size < MAX_TRIES) {
    const changes = waiting.shift()!;
    const key = all.map((change) => Number(changes.includes(change))).join("");
    if (tried.has(key)) continue;
    tried.add(key);
    const refused = await trial(changes);
    if (!refused) return withoutNeedless(trial, changes);
    if (heard.has(wording(refused))) waiting.push(...withOneMore(changes));
    else waiting.unshift(...withOneMore(changes));
    heard.add(wording(refused));
  }
  return undefined;
}

async function withoutNeedless(trial: Trial, changes: Change[]): Promise<Change[]> {
  let needed = changes;
  // The last change is the one that made the scheduler accept the jobs.
  for (const change of changes.slice(0, -1)) {
    const fewer = needed.filter((other) => other !== change);
    if (!(await trial(fewer))) needed = fewer;
  }
  return needed;
}

function withChange(site: Site, change: Change, scheduler: SchedulerName): Site {
  const resources = { ...site.resources };
  for (const [key, value] of Object.entries(change.resources ?? {})) {
    setResource(resources, key as ResourceKey, value);
  }
  const section = site.sections[scheduler];
  const args = [...((section?.args ?? []) as string[]), ...(change.args ?? [])];
  const sections = { [scheduler]: { ...section, ...change.section, args } };
  return { ...site, resources, sections, maxArray: change.maxArray ?? site.maxArray };
}

function toSiteFix(changes: Change[], scheduler: SchedulerName): SiteFix {
  const resources = Object.assign({}, ...changes.map((change) => change.resources));
  const section = Object.assign({}, ...changes.map((change) => change.section));
  const args = changes.flatMap((change) => change.args ?? []);
  if (args.length > 0) section.args = args;
  const maxArray = changes.find((change) => change.maxArray)?.maxArray;
  return {
    ...(maxArray && { "max-array": maxArray }),
    ...(Object.keys(resources).length > 0 && { resources }),
    ...(Object.keys(section).length > 0 && { [scheduler]: section }),
  };
}
