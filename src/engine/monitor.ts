// Looks at a run, once or again and again, and writes nothing. Status, wait and cancel use this.

import { setTimeout as sleep } from "node:timers/promises";
import type { Site } from "../pipeline/model.js";
import { loadSite, stockSite } from "../pipeline/site.js";
import type { Analysis } from "../rerun/analysis.js";
import type { TaskRequest } from "../rerun/policy.js";
import { traitsOf } from "../schedulers/registry.js";
import {
  QueueClient,
  type QueueSnapshot,
  REAL_SCHEDULERS,
  type SchedulerProvider,
} from "../status/queue.js";
import { type Run, RunHistory } from "../store/history.js";
import { Records } from "../store/records.js";
import { readRun } from "../store/run-file.js";
import { InputError } from "../system/errors.js";
import { watchLock } from "../system/lock.js";
import type { Listener, Target } from "../types.js";
import { analyze } from "./analyze.js";
import { InterruptedError } from "./errors.js";
import { locate, type ResolvedTarget } from "./locate.js";
import { forgetEnvironmentsIfOver } from "./privacy.js";
import { currentSet } from "./remembered.js";
import { neverSubmitted, type Params, PipelineSource } from "./source.js";

export interface RunSnapshot extends Analysis {
  client: QueueClient;
  source: PipelineSource;
  /** Why the pipeline file could not be used, so that the frozen copy was. */
  loadError: InputError | undefined;
  /** Why a submit of the pipeline file would be refused. It is looked for if there is work left. */
  refusal: InputError | undefined;
}

export interface SnapshotOptions {
  /** Ask the scheduler again. Otherwise its last answer stands, and only records are read anew. */
  query: boolean;
  /** Find the outdated tasks too, which means looking at inputs and outputs. */
  outdated: boolean;
  /** The caller holds the lock. */
  locked?: boolean;
}

export interface MonitorOptions extends Listener {
  /** `current` uses the pipeline file as it is now, if it can. `frozen` uses what was submitted. */
  pipeline: "current" | "frozen";
  schedulers?: SchedulerProvider;
}

export class RunMonitor {
  readonly target: ResolvedTarget;
  readonly #openClient: () => QueueClient;
  #client: QueueClient;
  #history: RunHistory;
  /** Only the first snapshot may do without reading the history again. */
  #mustReload: () => boolean = () => true;
  #queue: QueueSnapshot | undefined;
  #current: PipelineSource | undefined;
  #loadError: InputError | undefined;
  #frozen: { step: number; source: PipelineSource } | undefined;

  /** Without `site`, the site's settings are those that were frozen with the run. */
  private constructor(
    target: ResolvedTarget,
    history: RunHistory,
    site: Site | undefined,
    { onEvent, schedulers = REAL_SCHEDULERS }: MonitorOptions,
  ) {
    this.target = target;
    this.#history = history;
    this.#openClient = (): QueueClient =>
      new QueueClient({
        paths: target.paths,
        runId: this.#history.runId,
        site: () => site ?? this.#history.frozen()!.site,
        schedulers,
        onEvent,
      });
    this.#client = this.#openClient();
  }

  static async open(given: Target, options: MonitorOptions): Promise<RunMonitor> {
    const target = await locate(given, true);
    const { paths, loaded } = target;
    const lockWasHeld = watchLock(paths.lock);
    const history = new RunHistory(paths);
    // The jobs are where the submitter's site file put them, whatever the reader's own file says.
    const readsSiteFile = given.site !== undefined || !history.header;
    const site = readsSiteFile ? await loadSite(given.site, paths.workdir, process.env) : undefined;
    const monitor = new RunMonitor(target, history, site, options);
    monitor.#mustReload = lockWasHeld;
    if (options.pipeline === "frozen") {
      if (!history.header) throw neverSubmitted(paths.name);
    } else if (loaded.pipeline || !history.header) {
      monitor.#current = PipelineSource.current(target, site ?? stockSite(), false);
    } else if (target.file !== undefined) {
      monitor.#loadError = new InputError(loaded.problems);
    }
    return monitor;
  }

  /** Reads none of the user's files, which a compute node may not see. */
  static ofFrozen(history: RunHistory, options: Omit<MonitorOptions, "pipeline">): RunMonitor {
    const { paths } = history;
    const loaded = { pipeline: undefined, problems: [], hasErrors: false };
    const target = { paths, run: readRun(paths), file: undefined, loaded };
    return new RunMonitor(target, history, undefined, { ...options, pipeline: "frozen" });
  }

  async snapshot(options: SnapshotOptions): Promise<RunSnapshot> {
    const snapshot = await this.#read(options);
    if (options.query) forgetEnvironmentsIfOver(snapshot);
    return snapshot;
  }

  async #read({ query, outdated, locked }: SnapshotOptions): Promise<RunSnapshot> {
    const { paths } = this.target;
    // A step that is read while a submit writes it looks interrupted, even if that submit has
    // ended since. So the lock is watched for the whole of the reading.
    const lockWasHeld = watchLock(paths.lock);
    if (locked || this.#mustReload()) this.#reloadHistory();
    this.#mustReload = (): boolean => true;
    const lockedByOther = !locked && lockWasHeld();
    const id = this.#history.runId;
    const run: Run = { id, paths, history: this.#history, records: new Records(paths) };
    const queue = this.#queueFor(run, query, lockedByOther);
    try {
      if (this.#current) return await this.#analyze(run, this.#current, queue, outdated);
    } catch (error) {
      if (!(error instanceof InputError) || !run.history.header) throw error;
      // This throws if the error came from the query, and so says nothing of the pipeline file.
      await queue;
      this.#loadError = error;
      this.#current = undefined;
    }
    return this.#analyze(run, this.#frozenSource(), queue, outdated);
  }

  #reloadHistory(): void {
    const { runId } = this.#history;
    this.#history = this.#history.reload();
    if (this.#history.runId === runId) return;
    // The folder now holds another run, of whose jobs nothing is known yet.
    this.#client = this.#openClient();
    this.#queue = undefined;
    this.#frozen = undefined;
  }

  async #queueFor(run: Run, query: boolean, lockedByOther: boolean): Promise<QueueSnapshot> {
    if (query || !this.#queue) this.#queue = await this.#client.query(run, { lockedByOther });
    this.#queue.lockedByOther = lockedByOther;
    return this.#queue;
  }

  async #analyze(
    run: Run,
    source: PipelineSource,
    queue: Promise<QueueSnapshot>,
    outdated: boolean,
  ): Promise<RunSnapshot> {
    source.useFilesOf(run.history);
    const client = this.#client;
    const params = { set: source.savedSet(run.history), salt: this.target.run?.salt ?? "" };
    const requestFor = outdated ? (): TaskRequest => ({ command: "status" }) : undefined;
    const analyzing = analyze(run, { source, params, client, queue, requestFor });
    const [analysis] = await Promise.all([analyzing, queue]);
    const hasWork = source === this.#current && analysis.reasons.countByJob.size > 0;
    const refusal = hasWork ? await this.#refusalOfSubmit(analysis, params) : undefined;
    return { ...analysis, client, source, loadError: this.#loadError, refusal };
  }

  /** A status skips the checks of a submit, so that it can show a run whatever they would say. */
  async #refusalOfSubmit(
    { run, producers }: Analysis,
    params: Params,
  ): Promise<InputError | undefined> {
    const source = PipelineSource.current(this.target, this.#current!.site, true);
    source.useFilesOf(run.history);
    try {
      await currentSet(source, run.history, {});
      await source.tasks(params, producers);
      return undefined;
    } catch (error) {
      if (error instanceof InputError) return error;
      throw error;
    }
  }

  #frozenSource(): PipelineSource {
    const step = this.#history.header?.frozen.step ?? 0;
    if (this.#frozen?.step !== step) {
      this.#frozen = { step, source: PipelineSource.frozen(this.#history, false) };
    }
    return this.#frozen.source;
  }
}

/** A short run is seen to end soon, and a long one costs two queries a minute. */
const SECONDS_BETWEEN_QUERIES = [4, 8, 16, 30];
const SHORTEST_PAUSE_MS = 150;
const LONGEST_PAUSE_MS = { thisMachine: 1000, shortRun: 2000, longRun: 10_000 };
/** A large run is slow to read, so the pause is at least this many times the reading. */
const PAUSE_PER_READING = 5;

/**
 * How often `wait` and `status --watch` look again. Records are cheap to read, so they are read
 * often. A cluster's controller is shared by all its users, so it is asked seldom.
 */
export class PollBackoff {
  readonly #signal: AbortSignal | undefined;
  #queries = 0;
  #nextQueryAt = 0;
  #pauseMs = SHORTEST_PAUSE_MS;
  #longestPauseMs = LONGEST_PAUSE_MS.thisMachine;
  #readingMs = 0;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  /** `queried` says whether the scheduler was asked for this snapshot. */
  async snapshot(
    monitor: RunMonitor,
    outdated: boolean,
  ): Promise<{ snapshot: RunSnapshot; queried: boolean }> {
    const startedAt = Date.now();
    const queried = startedAt >= this.#nextQueryAt;
    const snapshot = await monitor.snapshot({ query: queried, outdated });
    const scheduler = snapshot.run.history.header?.scheduler;
    const isCluster = !scheduler || !traitsOf(scheduler).onThisMachine;
    if (isCluster && queried) this.#scheduleNextQuery();
    else this.#readingMs = Date.now() - startedAt;
    return { snapshot, queried };
  }

  #scheduleNextQuery(): void {
    const seconds = SECONDS_BETWEEN_QUERIES[this.#queries];
    this.#queries++;
    this.#nextQueryAt = Date.now() + (seconds ?? SECONDS_BETWEEN_QUERIES.at(-1)!) * 1000;
    this.#longestPauseMs = seconds ? LONGEST_PAUSE_MS.shortRun : LONGEST_PAUSE_MS.longRun;
  }

  /** Pauses grow while nothing changes. */
  async pause(changed: boolean): Promise<void> {
    if (changed) this.#pauseMs = Math.max(SHORTEST_PAUSE_MS, this.#longestPauseMs / 5);
    else this.#pauseMs = Math.min(this.#pauseMs * 1.5, this.#longestPauseMs);
    const milliseconds = Math.max(this.#pauseMs, this.#readingMs * PAUSE_PER_READING);
    try {
      await sleep(milliseconds, undefined, { signal: this.#signal });
    } catch {
      const what = "the run goes on. See it with flow status, or stop it with flow cancel.";
      throw new InterruptedError(what);
    }
  }
}
