import { InputError } from "../../system/errors.js";
import type { Settings } from "./settings.js";

// What a NodeManager is told to run, in one form for Linux and Windows. It rewrites {{NAME}}, <CPS>
// and <LOG_DIR> for its own system and escapes nothing, so no path or value of the user's is here:
// those are in staged files.

export const JAR: string = "flow-master.jar";
export const SCRIPT: string = "flow-element.sh";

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
