// Hadoop YARN. Each step is one application, whose master (master/) gives each element a container.
import { setTimeout as sleep } from "node:timers/promises";
import { formatMemory } from "../../pipeline/amounts.js";
import { countElements } from "../../system/collections.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import type {
  Context,
  FinishedElement,
  GraphScheduler,
  QueueEntry,
  Submission,
} from "../scheduler.js";
import { accountingFor, byStep, stepFolder } from "../shared/exit-log.js";
import { elementCommand, type Hadoop, launch, masterMemoryMb, prepareMaster } from "./launch.js";
import { containerSize } from "./plan.js";
import {
  accountingFromApplication,
  applicationFor,
  type Member,
  Progress,
  requestCancel,
} from "./progress.js";
import { type Application, isLive, ResourceManager, type Size } from "./service.js";
import { readSettings } from "./settings.js";
import { Staging } from "./staging.js";

/** How long a master has to stop containers before its application is killed instead. */
const GRACE_MS = 10_000;
/**
 * The wait for a cancel when the application must go on. NFS may take a minute to show the request,
 * and another to show the answer.
 */
const CANCEL_WAIT_MS = 130_000;

export function yarn(context: Context): GraphScheduler {
  const { stateFolder, runId } = context;
  let opened: Hadoop | undefined;
  let largestContainer: Size | undefined;
  let queued: Submission | undefined;
  let lastSeen: Application[] | undefined;
  const steps = new Map<string, Progress>();

  function hadoop(): Hadoop {
    if (opened) return opened;
    const settings = readSettings(context);
    opened = {
      settings,
      manager: new ResourceManager(settings),
      staging: new Staging(settings, runId),
    };
    return opened;
  }

  /** A step's files are read once for all the elements that are asked about together. */
  function progressOf(token: string): Progress {
    const folder = stepFolder(stateFolder, token);
    if (steps.size === 0) queueMicrotask(() => steps.clear());
    if (!steps.has(folder)) steps.set(folder, new Progress(folder));
    return steps.get(folder)!;
  }

  return {
    name: "yarn",
    takes: "graph",

    // The id that a ResourceManager gives its cluster changes at each restart, so its addresses
    // serve.
    cluster: async () =>
      hadoop()
        .settings.managers.map((address) => address.replace(/^\w+:\/\//, ""))
        .sort()
        .join(","),

    async limits() {
      const { settings, manager } = hadoop();
      prepareMaster(settings);
      elementCommand(settings);
      largestContainer ??= await manager.largest();
      const { memoryMb } = largestContainer;
      const needed = masterMemoryMb(settings.heapMb);
      if (needed > memoryMb) {
        const message =
          `flow's master needs ${formatMemory(needed)}, ` +
          `and YARN's largest container has ${formatMemory(memoryMb)}`;
        throw new InputError(message, "lower yarn.master-heap in the site file");
      }
      const maxDependencies = Number.MAX_SAFE_INTEGER;
      return {
        maxArray: 100_000,
        maxDependencies,
        counts: "elements",
        ceiling: () => ({ memoryMb }),
      };
    },

    check(submission) {
      checkFit(submission, largestContainer!);
      const { job, resources } = submission;
      if (!resources.queue) return;
      queued ??= submission;
      if (queued.resources.queue === resources.queue) return;
      throw new InputError(
        `${queued.job} asks for the queue ${queued.resources.queue} and ` +
          `${job} for ${resources.queue}, but a YARN application has one queue`,
        "name one queue, or submit the jobs in turn with --until",
      );
    },

    launch: (graph) => launch(context, hadoop(), graph),

    async query(open) {
      const { manager, staging } = hadoop();
      // YARN is asked before the files are read: a master writes its last line before its
      // application ends.
      lastSeen = await manager.tagged(runId);
      const entries: QueueEntry[] = [];
      for (const [folder, sent] of byStep(stateFolder, open)) {
        const application = applicationFor(lastSeen, sent[0]!);
        if (application && isLive(application)) {
          const progress = new Progress(folder);
          for (const one of sent)
            entries.push(...progress.live({ ...one, id: application.id }, application));
        } else if (application && application.state !== "FINISHED") {
          // The master was killed before it could remove its staged files.
          await staging.remove(application.id, application.user);
        }
      }
      return { entries, used: countElements(entries.flatMap(({ elements }) => elements)) };
    },

    async accounting(ended) {
      const applications =
        lastSeen ?? (await (async () => hadoop().manager.tagged(runId))().catch(() => undefined));
      const accounts = accountingFor(stateFolder, ended, (one: FinishedElement) => {
        if (progressOf(one.token).isCancelled([one.token, one.element]))
          return { cause: "cancelled" };
        return applications
          ? accountingFromApplication(applicationFor(applications, one), one.id)
          : {};
      });
      return ended.map(({ token, element }, index) => {
        try {
          return { ...accounts[index], runSeconds: progressOf(token).runSeconds([token, element]) };
        } catch {
          // Accounting must not fail for a file that cannot be read.
          return accounts[index]!;
        }
      });
    },

    async cancel(targets) {
      const { manager, staging } = hadoop();
      const applications = await manager.tagged(runId);
      // All requests are made before any is waited for, the later steps' first, so that no end lets
      // a target start.
      const asked = [...byStep(stateFolder, targets)].flatMap(([folder, sent]) => {
        const application = applicationFor(applications, sent[0]!);
        if (!application || !isLive(application)) return [];
        const members = sent.flatMap(({ token, size, elements }) =>
          (elements ?? Array.from({ length: size }, (_, index) => index + 1)).map(
            (one): Member => [token, one],
          ),
        );
        requestCancel(folder, members);
        return [{ folder, members, id: application.id }];
      });
      await Promise.all(
        asked.map(async ({ folder, members, id }) => {
          const whole = !new Progress(folder).hasWork();
          const stopped = await untilStopped(
            manager,
            id,
            folder,
            members,
            whole ? GRACE_MS : CANCEL_WAIT_MS,
          );
          if (whole) await manager.kill(id);
          else if (!stopped) {
            throw new SchedulerError(
              "unreachable",
              `the master of ${id} was asked to cancel, and has not done so yet`,
            );
          }
        }),
      );
      lastSeen = await manager.tagged(runId);
      await staging.keepOnly(lastSeen.filter(isLive).map(({ id }) => id));
    },

    elementId({ id, token }, element) {
      const container = progressOf(token).container([token, element]);
      return container ? `${id}/${container}` : id;
    },
  };
}

function checkFit({ job, resources }: Submission, largestContainer: Size): void {
  const { memoryMb, cpus, gpus } = containerSize(resources);
  const refuse = (asked: string, but: string): never => {
    throw new InputError(`${job} asks for ${asked}, and ${but}`);
  };
  const largest = "YARN's largest container has";
  if ((resources.nodes ?? 1) > 1) refuse(`${resources.nodes} nodes`, "a YARN container is on one");
  if (memoryMb > largestContainer.memoryMb)
    refuse(
      `${formatMemory(memoryMb)} of memory`,
      `${largest} ${formatMemory(largestContainer.memoryMb)}`,
    );
  if (cpus > largestContainer.cpus) refuse(`${cpus} cpus`, `${largest} ${largestContainer.cpus}`);
  if (gpus > largestContainer.gpus)
    refuse(`${gpus} GPU${gpus === 1 ? "" : "s"}`, `${largest} ${largestContainer.gpus || "none"}`);
  if (gpus > 0 && resources.gpus?.type)
    refuse(`${resources.gpus.type} GPUs`, "YARN cannot choose GPUs by type");
}

async function untilStopped(
  manager: ResourceManager,
  id: string,
  folder: string,
  members: Member[],
  ms: number,
): Promise<boolean> {
  for (
    const began = Date.now();
    Date.now() - began < ms;
    await sleep(100 + (Date.now() - began) / 5)
  ) {
    const progress = new Progress(folder);
    if (!members.some((member) => progress.isRunning(member))) return true;
    const application = await manager.find(id);
    if (!application || !isLive(application)) return true;
  }
  return false;
}
