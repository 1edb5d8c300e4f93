// Starts a step as a YARN application: stages its files, and says what the nodes are to run.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { environmentBehind } from "../../store/environments.js";
import { errorCode, InputError, SchedulerError } from "../../system/errors.js";
import { environmentScript } from "../../wrapper/environment.js";
import type { Context, Graph } from "../scheduler.js";
import Cluster from "./master/Cluster.java?raw";
import Master from "./master/Master.java?raw";
import Outcome from "./master/Outcome.java?raw";
import Plan from "./master/Plan.java?raw";
import Table from "./master/Table.java?raw";
import { elementScript, planText } from "./plan.js";
import { applicationFor, stepTag, writeSubmissions } from "./progress.js";
import { isLive, type ResourceManager } from "./service.js";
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
  const file = environmentBehind(environmentFile);
  try {
    if (file) return readFileSync(file);
  } catch (error) {
    if (errorCode(error) !== "EACCES" && errorCode(error) !== "ENOENT") throw error;
  }
  return environmentScript(env);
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

// What a NodeManager is told to run, in one form for Linux and Windows. It rewrites {{NAME}}, <CPS>
// and <LOG_DIR> for its own system and escapes nothing, so no path or value of the user's is here:
// those are in staged files.

const JAR: string = "flow-master.jar";
const SCRIPT: string = "flow-element.sh";

const LOGS = '1>"<LOG_DIR>/stdout" 2>"<LOG_DIR>/stderr"';
/**
 * These options give a quick start, and little reserved address space, which YARN counts against
 * the container.
 */
const LEAN_JVM = [
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-XX:CompressedClassSpaceSize=64m",
  "-XX:ReservedCodeCacheSize=32m",
];
/** cmd.exe's limit on a line. */
const LONGEST_LINE = 8191;
/** What a variable or the log folder is taken to grow to: Windows's longest ordinary path. */
const EXPANDED = 260;

/** The master's container has its heap and half again, but at most 2 GB more. */
export function masterMemoryMb(heapMb: number): number {
  return heapMb + Math.min(Math.ceil(heapMb / 2), 2048);
}

/** `sources` are compiled first, unless the site has a jar. */
export function masterCommand(
  { jar, heapMb, javaOptions, debug }: Settings,
  sources: string[],
): string {
  const logging = debug ? ["-Dhadoop.root.logger=DEBUG,console"] : [];
  const own = javaOptions.map((option) => (option.includes("<LOG_DIR>") ? `"${option}"` : option));
  const options = [
    `-Xmx${heapMb}m`,
    ...LEAN_JVM,
    "-XX:+ExitOnOutOfMemoryError",
    ...logging,
    ...own,
  ];
  const run = `"{{JAVA_HOME}}/bin/java" ${options.join(" ")} flow.Master ${LOGS}`;
  const compiler = [`-Xmx${heapMb}m`, ...LEAN_JVM].map((option) => `-J${option}`).join(" ");
  const compile =
    `"{{JAVA_HOME}}/bin/javac" ${compiler} -nowarn -Xmaxerrs ` +
    `1 -proc:none -d . ${sources.join(" ")} ${LOGS}`;
  return checkLength("java-options", jar ? run : `${compile} && ${run}`);
}

/**
 * The class path goes in the environment, where a Windows NodeManager folds a long one into a jar.
 */
export function masterEnvironment({ classpath, jar }: Settings): Record<string, string> {
  const portable = classpath.map((entry) =>
    entry.replace(
      /\$\{(\w+)\}|\$(\w+)|%(\w+)%/g,
      (_, braced, bare, windows) => `{{${braced ?? bare ?? windows}}}`,
    ),
  );
  return {
    CLASSPATH: [...portable, jar ? `{{PWD}}/${JAR}` : "{{PWD}}"].join("<CPS>"),
    // Otherwise Java cannot open a work directory whose name is not ASCII.
    LC_ALL: "C.UTF-8",
    MALLOC_ARENA_MAX: "2",
  };
}

/** The command is the same for every container. FLOW_ELEMENT tells them apart. */
export function elementCommand({ bash }: Settings): string {
  return checkLength("bash", `"${bash.replaceAll("\\", "/")}" ${SCRIPT} ${LOGS}`);
}

function checkLength(setting: string, command: string): string {
  const length = `@call ${command}`.replace(/\{\{\w+\}\}|<LOG_DIR>/g, "x".repeat(EXPANDED)).length;
  if (length <= LONGEST_LINE) return command;
  throw new InputError(
    `yarn.${setting} in the site file makes a command of up to ` +
      `${length} characters, and Windows allows ${LONGEST_LINE}`,
  );
}
