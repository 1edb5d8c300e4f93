// The Markdown for a paper's methods section: parameters, sheets, and what each job ran.
import type { History } from "../../api/history.js";
import type {
  JobMethods,
  Methods,
  Parameter,
  Sheet,
  Variables,
  Variant,
} from "../../api/methods.js";
import { formatDuration, formatMemory } from "../../pipeline/amounts.js";
import type { Resources } from "../../pipeline/model.js";
import { quote } from "../../system/quote.js";
import type { JobStatus } from "../../types.js";
import { cell, code, codeBlock, table } from "../markup.js";
import { clockWithZone } from "../quantities.js";
import { describeCounts, total } from "../states.js";
import { count, groupBy, number, printableLines, some } from "../text.js";
import { showEfficiency, shownMeasures, type Usage, usageOf } from "./usage.js";

const MAX_ROWS = 1000;
const MAX_VALUES = 100;
const MAX_NAMES = 20;

/** Each function here gives paragraphs, which are set apart by empty lines at the end. */
export function methodsReport(history: History, methods: Methods, variables: Variables): string[] {
  const usages = new Map(usageOf(history).map((usage) => [usage.job.name, usage]));
  const paragraphs = [
    ...introduction(history, methods),
    ...parametersSection(variables.parameters, history),
    ...sheetsSection(variables.sheets),
    "## Jobs",
    ...history.status.jobs.flatMap((job) =>
      jobSection(job, methods.jobs.get(job.job), usages.get(job.job)),
    ),
  ];
  return paragraphs.flatMap((paragraph, i) => (i === 0 ? [paragraph] : ["", paragraph]));
}

function introduction({ status, file }: History, { steps }: Methods): string[] {
  const { pipeline, counts, jobs, state } = status;
  const size = `${count(total(counts), "task")} in ${count(jobs.length, "job")}`;
  const rows = steps.map(({ step, command, at, scheduler, tasks }) => [
    String(step),
    command,
    clockWithZone(at),
    scheduler,
    number(tasks),
  ]);
  return [
    `# Methods: ${code(pipeline)}`,
    `The pipeline ${code(file ?? pipeline)} was run with flow. ` +
      `As last submitted, it has ${size}. ` +
      "Each task is described as it last ran, whatever the files hold now.",
    ...(state === "done"
      ? []
      : [`**The run is not complete:** ${describeCounts(counts) || state}.`]),
    ...(steps.length > 0
      ? [
          "These steps queued the tasks:",
          table(["Step", "Command", "Time", "Scheduler", "Tasks"], rows),
        ]
      : []),
  ];
}

/** `step 2`, `steps 1, 3` */
function inSteps(steps: number[]): string {
  return `${steps.length === 1 ? "step" : "steps"} ${some(steps.map(String), MAX_NAMES)}`;
}

function names(list: string[]): string {
  return some(list.map(code), MAX_NAMES);
}

function parametersSection(parameters: Parameter[], { tasks }: History): string[] {
  if (parameters.length === 0) return [];
  const byName = groupBy(parameters, ({ name }) => name);
  const rows = parameters.map(({ name, form, values: listed, isRandom, overridden, steps }) => {
    const hasChanged = byName.get(name)!.length > 1;
    const drawn = isRandom && !hasChanged ? tasks.flatMap(({ vars }) => vars[name] ?? []) : [];
    const values = [...listed, ...new Set(drawn)];
    const shown = some(
      values.map((value) => cell(value) || "empty"),
      MAX_VALUES,
    );
    const notes = [overridden && "given with `--set`", hasChanged && `only in ${inSteps(steps)}`];
    const value = [cell(form ?? ""), shown].filter(Boolean).join(" gave ");
    return [cell(name), value || "none", notes.filter(Boolean).join("; ")];
  });
  return ["## Parameters", table(["Name", "Value", "Note"], rows)];
}

function sheetsSection(sheets: Sheet[]): string[] {
  if (sheets.length === 0) return [];
  const files = groupBy(sheets, ({ name, path }) => JSON.stringify([name, path]));
  const sections = [...files.values()].flatMap((contents) => {
    const { name, path } = contents[0]!;
    return [
      `### ${code(name)}${path === null ? "" : `: ${code(path)}`}`,
      ...(contents.length > 1
        ? [`**Tasks ran under ${contents.length} different contents.**`]
        : []),
      ...contents.flatMap((sheet) => sheetContent(sheet, contents.length > 1)),
    ];
  });
  return ["## Sheets", ...sections];
}

function sheetContent(sheet: Sheet, isOneOfSeveral: boolean): string[] {
  const { path, columns, rows, tableChecksum, fileChecksum, steps } = sheet;
  const file = fileChecksum
    ? `SHA-256 of the file: ${code(fileChecksum)}`
    : "The file has been changed or removed since.";
  const facts = [
    count(rows.length, "row") + (isOneOfSeveral ? `, in ${inSteps(steps)}` : ""),
    `SHA-256 of the table as read: ${code(tableChecksum)}`,
    path === null ? "The table is written in the pipeline." : file,
  ];
  const shown = rows.slice(0, MAX_ROWS).map((row) => row.map(cell));
  return [
    facts.map((fact) => `- ${fact}`).join("\n"),
    ...(rows.length > 0 ? [table(columns.map(cell), shown)] : []),
    ...(rows.length > MAX_ROWS ? [`Only the first ${number(MAX_ROWS)} rows are shown.`] : []),
  ];
}

function jobSection(
  job: JobStatus,
  ran: JobMethods | undefined,
  usage: Usage | undefined,
): string[] {
  const { variants = [], accepted = [] } = ran ?? {};
  const facts = [
    `Tasks: ${describeCounts(job.counts) || "none"}`,
    job.needs.length > 0 && `Needs: ${names(job.needs)}`,
    accepted.length > 0 && `Accepted as done, so what made them is not known: ${names(accepted)}`,
    usage && `Most used by one task: ${describeUse(usage)}`,
  ];
  const heading = [
    `### ${code(job.job)}`,
    facts.flatMap((fact) => (fact ? `- ${fact}` : [])).join("\n"),
  ];
  if (variants.length === 0) return [...heading, "No task of this job has run."];
  if (variants.length === 1) return [...heading, ...variantParagraphs(variants[0]!)];
  return [
    ...heading,
    `**Its ${describeDifferences(variants, code)}.**`,
    ...variants.flatMap((variant) => [
      `#### ${count(variant.tasks.length, "task")} of ${inSteps(variant.steps)}`,
      names(variant.tasks),
      ...variantParagraphs(variant),
    ]),
  ];
}

function describeUse(usage: Usage): string {
  const measured = shownMeasures(usage).filter(({ usedText }) => usedText !== "-");
  const most = measured
    .map(({ label, usedText }) => `${label === "CPUs" ? label : label.toLowerCase()} ${usedText}`)
    .join(", ");
  const efficiency =
    usage.cpuEfficiency === null ? "" : `; CPU efficiency ${showEfficiency(usage)}`;
  return (most || "not measured") + efficiency;
}

function variantParagraphs(variant: Variant): string[] {
  const { requests, script } = variant;
  const asked = requests.map(({ resources, tasks }) => {
    const share = requests.length > 1 ? ` (${count(tasks, "task")})` : "";
    return describeRequest(resources) + share;
  });
  return [
    `Resources asked for: ${some(asked, MAX_NAMES)}.`,
    ...(script ? [] : [SCRIPT_REMOVED]),
    ...variantBlocks(variant).flatMap(({ title, text, isBash }) => [
      `${title}:`,
      codeBlock(text, isBash ? "bash" : "text"),
    ]),
  ];
}

function describeRequest({ memoryMb, seconds, gpus, ...others }: Resources): string {
  const { cpus, ...rest } = others;
  const entries = Object.entries({
    cpus,
    memory: memoryMb && formatMemory(memoryMb),
    time: seconds && formatDuration(seconds),
    gpus: gpus && (gpus.type ? `${gpus.type}:${gpus.count}` : gpus.count),
    ...rest,
  }).filter(([, value]) => value !== undefined);
  if (entries.length === 0) return "the scheduler's defaults";
  return code(entries.map(([key, value]) => `${key}: ${value}`).join(", "));
}

// What a job's tasks ran, in the words that the page and the methods report share.

export const SCRIPT_REMOVED = "The script is not known: the stored copy of the pipeline is gone.";

const MAX_VERSIONS = 5;

/** The words for the parts of a job's fingerprint. */
const PART_NAMES: Record<string, string> = {
  script: "scripts",
  container: "containers",
  conda: "conda environments",
  env: "environments",
  patterns: "log patterns",
  paths: "inputs or outputs",
  "named files": "inputs or outputs",
};

export interface Block {
  title: string;
  text: string;
  isBash: boolean;
}

/** The parts of a variant that are shown as they are, in the order in which they take effect. */
export function variantBlocks(variant: Variant): Block[] {
  const { script, values, files, packages } = variant;
  const assignments = (pairs: [string, string][]): string =>
    pairs.map(([name, value]) => `${name}=${quote(value)}`).join("\n");
  const blocks: Block[] = [
    { title: "Container", text: script?.container ?? "", isBash: false },
    { title: "Values", text: assignments(values), isBash: true },
    { title: "Environment", text: assignments(script?.env ?? []), isBash: true },
    { title: "Inputs", text: script?.inputs.join("\n") ?? "", isBash: false },
    { title: "Outputs", text: script?.outputs.join("\n") ?? "", isBash: false },
    { title: "Setup", text: script?.setup ?? "", isBash: true },
    { title: "Conda packages", text: packages.join("\n"), isBash: false },
    ...versionBlocks(variant),
    { title: "Script", text: script?.run ?? "", isBash: true },
    { title: "Scripts and files that it reads", text: fileLines(files), isBash: false },
  ];
  return blocks
    .map((block) => ({ ...block, text: block.text.trimEnd() }))
    .filter(({ text }) => text !== "");
}

function fileLines(files: Variant["files"]): string {
  const lines = files
    .slice(0, MAX_VALUES)
    .map(
      ({ path, checksum, size }) =>
        `${path}  ${checksum ? `sha256:${checksum}` : count(size, "byte")}`,
    );
  const more = files.length - lines.length;
  return [...lines, ...(more > 0 ? [`and ${number(more)} more`] : [])].join("\n");
}

/** Nodes may have different software, so each different output is shown, the commonest first. */
function versionBlocks({ versions, tasks }: Variant): Block[] {
  const outputs = [...versions].sort(([, a], [, b]) => b - a);
  const blocks = outputs.slice(0, MAX_VERSIONS).map(([text, printedBy]) => ({
    title:
      printedBy === tasks.length
        ? "Versions"
        : `Versions in ${number(printedBy)} of ${count(tasks.length, "task")}`,
    text: printableLines(text).join("\n"),
    isBash: false,
  }));
  if (outputs.length <= MAX_VERSIONS) return blocks;
  const text = `${count(outputs.length - MAX_VERSIONS, "other output")}, not shown`;
  return [...blocks, { title: "Versions in the other tasks", text, isBash: false }];
}

/** Such as `tasks ran under different scripts and values of depth`. */
export function describeDifferences(
  variants: Variant[],
  showName: (name: string) => string,
): string {
  const parts = differingKeys(variants.map(({ digests }) => new Map(Object.entries(digests))));
  const words = [...new Set(parts.map((part) => PART_NAMES[part] ?? part))];
  // A value that only one of the scripts names is a difference of scripts, not of values.
  const values = variants.map((variant) => new Map(variant.values));
  const names = differingKeys(values).filter(
    (name) => new Set(values.flatMap((own) => own.get(name) ?? [])).size > 1,
  );
  if (names.length > 0) words.push(`values of ${names.map(showName).join(", ")}`);
  return `tasks ran under different ${words.join(" and ") || "definitions"}`;
}

function differingKeys(maps: Map<string, string>[]): string[] {
  const keys = new Set(maps.flatMap((map) => [...map.keys()]));
  return [...keys].filter((key) => maps.some((map) => map.get(key) !== maps[0]!.get(key)));
}
