import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { errorCode, InputError, SchedulerError } from "../../system/errors.js";
import { environmentScript } from "../../wrapper/environment.js";
import type { Context, Graph } from "../scheduler.js";
import {
  elementCommand,
  JAR,
  masterCommand,
  masterEnvironment,
  masterMemoryMb,
  SCRIPT,
} from "./commands.js";
import Cluster from "./master/Cluster.java?raw";
import Master from "./master/Master.java?raw";
import Outcome from "./master/Outcome.java?raw";
import Plan from "./master/Plan.java?raw";
import Table from "./master/Table.java?raw";
import { elementScript, planText } from "./plan.js";
import { applicationFor, stepTag, writeSubmissions } from "./progress.js";
import { isLive, type ResourceManager } from "./resource-manager.js";
import type { Settings } from "./settings.js";
import type { Staged, Staging } from "./staging.js";

export interface Hadoop {
  settings: Settings;
  manager: ResourceManager;
  staging: Staging;
}

const SOURCES: Record<string, string> = {
  "Cluster.java": Cluster,
  "Master.java": Master,
  "Outcome.java": Outcome,
  "Plan.java": Plan,
  "Table.java": Table,
};
const ENVIRONMENT = "flow-environment";
/** A master's failure counts against YARN's limit on attempts for this long. */
const FAILURE_MEMORY_MS = 600_000;

/** The master's command and files. Throws InputError if the site's settings cannot work. */
export function prepareMaster(settings: Settings): {
  command: string;
  files: Record<string, string | Buffer>;
} {
  const command = masterCommand(settings, Object.keys(SOURCES));
  try {
    return { command, files: settings.jar ? { [JAR]: readFileSync(settings.jar) } : SOURCES };
  } catch (error) {
    throw new InputError(`cannot read yarn.jar of the site file: ${(error as Error).message}`);
  }
}

/**
 * Stages a step and submits it as one application. A failure leaves no staged files and no
 * application behind.
 */
export async function launch(
  context: Context,
  { settings, manager, staging }: Hadoop,
  graph: Graph,
): Promise<string> {
  const master = prepareMaster(settings);
  const [{ id }, before] = await Promise.all([
    manager.newApplication(),
    manager.tagged(context.runId),
  ]);
  writeSubmissions(graph);
  await staging.create(id);
  let sent = false;
  try {
    const shared = {
      [SCRIPT]: elementScript(context.workdir, graph, settings.user, process.umask()),
      [ENVIRONMENT]: environmentOf(graph, context),
    };
    const staged = await staging.put(id, { ...shared, ...master.files });
    const files = staged.filter(({ name }) => name in shared);
    // An earlier submit that was killed may not have written its application's id.
    const earlier = graph.earlier.flatMap((one) => {
      const application = applicationFor(before, one);
      return application && isLive(application) ? [{ ...one, id: application.id }] : [];
    });
    const where = { staging: staging.address(id), command: elementCommand(settings), files };
    const plan = planText(context, { ...graph, earlier }, where);
    const own = [
      ...staged.filter(({ name }) => !(name in shared)),
      ...(await staging.put(id, { "plan.tsv": plan })),
    ];

    sent = true;
    const application = await manager.submit(
      id,
      applicationRequest(context, settings, graph, master.command, own),
    );
    if (application.state === "FAILED") {
      throw new SchedulerError(
        "refused",
        `YARN refused ${id}\n  ${application.diagnostics?.trim()}`,
      );
    }
  } catch (error) {
    // If the application exists and survives the kill, it fails because its files are gone.
    if (sent) await manager.kill(id).catch(() => {});
    await staging.remove(id);
    throw error;
  }
  context.note?.(`tracking URL: ${manager.page(id)}`);
  await staging.keepOnly([id, ...before.filter(isLive).map((live) => live.id)]);
  return id;
}

/**
 * A follow-up under the containers' account cannot read the submitter's file, but was itself
 * started from a copy.
 */
function environmentOf({ environmentFile }: Graph, { env }: Context): string | Buffer {
  try {
    return readFileSync(environmentFile);
  } catch (error) {
    if (errorCode(error) === "EACCES") return environmentScript(env);
    throw error;
  }
}

function applicationRequest(
  context: Context,
  settings: Settings,
  graph: Graph,
  command: string,
  files: Staged[],
): object {
  const environment = { ...masterEnvironment(settings), HADOOP_USER_NAME: settings.user };
  return {
    "application-name": `${basename(context.stateFolder)} (step ${graph.step})`,
    "application-type": "flow",
    "application-tags": { tag: [context.runId, stepTag(graph.submissions[0]!.token)] },
    queue: graph.submissions.find(({ resources }) => resources.queue)?.resources.queue,
    resource: { memory: masterMemoryMb(settings.heapMb), vCores: 1 },
    "keep-containers-across-application-attempts": true,
    "attempt-failures-validity-interval": FAILURE_MEMORY_MS,
    "am-container-spec": {
      commands: { command },
      environment: { entry: Object.entries(environment).map(([key, value]) => ({ key, value })) },
      "local-resources": {
        entry: files.map(({ name, address, size, timestamp }) => ({
          key: name,
          value: { resource: address, type: "FILE", visibility: "APPLICATION", size, timestamp },
        })),
      },
    },
  };
}
