// `flow report` and `flow graph`, which write one of several formats to a file or to stdout.

import { closeSync, openSync, readSync } from "node:fs";
import { extname } from "node:path";
import { type History, history } from "../../api/history.js";
import * as flow from "../../index.js";
import type { ReportContext } from "../../render/report/overview.js";
import { type Paint, unpainted } from "../../render/text.js";
import { InputError } from "../../system/errors.js";
import { ifExists } from "../../system/files.js";
import { listen } from "../output/progress.js";
import { nextSteps } from "../output/status-text.js";
import { isStdout, paintFor, writeOutput } from "../output/terminal.js";
import { commandFor, type RunOptions, targetOf } from "../target.js";

type ReportFormat = "html" | "junit" | "text" | "methods";

const REPORT_FORMATS: Record<string, ReportFormat> = {
  ".xml": "junit",
  ".txt": "text",
  ".md": "methods",
};

const OWN_PAGE = /^<!doctype html>\n.*\n<title>.*: flow report<\/title>\n/s;

export async function report(
  file: string | undefined,
  flags: RunOptions & { format?: ReportFormat; output?: string },
): Promise<number> {
  const format =
    flags.format ?? REPORT_FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "html";
  const target = targetOf(file, flags);
  const found = await history(target, {
    masked: true,
    usage: format !== "junit",
    methods: format === "html" || format === "methods",
    asSubmitted: format === "methods",
    ...listen(),
  });
  const output = flags.output ?? (format === "html" ? defaultPage(found, target) : undefined);
  const context: ReportContext = {
    now: Date.now() / 1000,
    nextSteps: nextSteps(found.status, target),
    folder: process.cwd(),
  };
  const paint = isStdout(output) ? paintFor(process.stdout) : unpainted;
  await writeOutput(await render(found, format, context, paint), output);
  return 0;
}

/** A pipeline's own tools write files with such names too, so only a report of flow's is replaced. */
function defaultPage({ status }: History, target: flow.Target): string {
  const path = `${status.pipeline}-report.html`;
  const file = ifExists(() => openSync(path, "r"));
  if (file === undefined) return path;
  try {
    const start = Buffer.alloc(2048);
    if (OWN_PAGE.test(start.toString("utf8", 0, readSync(file, start)))) return path;
  } finally {
    closeSync(file);
  }
  throw new InputError(
    `${path} exists and is not one of flow's reports, so it was left as it is`,
    `Name the file to write: ${commandFor("report", target, "-o", "flow-report.html")}`,
  );
}

async function render(
  found: History,
  format: ReportFormat,
  context: ReportContext,
  paint: Paint,
): Promise<Iterable<string>> {
  switch (format) {
    case "html":
      return (await import("../../render/report/html/document.js")).htmlReport(found, context);
    case "junit":
      return (await import("../../render/report/junit.js")).junitReport(found);
    case "text":
      return (await import("../../render/report/text-report.js")).textReport(found, context, paint);
    case "methods": {
      const { methodsReport } = await import("../../render/report/methods.js");
      return methodsReport(found, found.methods!, await found.methods!.readVariables());
    }
  }
}

type GraphFormat = "text" | "dot" | "mermaid" | "svg";

const GRAPH_FORMATS: Record<string, GraphFormat> = {
  ".dot": "dot",
  ".gv": "dot",
  ".mmd": "mermaid",
  ".svg": "svg",
};

export async function graph(
  file: string | undefined,
  flags: RunOptions & { format?: GraphFormat; output?: string },
): Promise<number> {
  const format = flags.format ?? GRAPH_FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "text";
  const status = await flow.status(targetOf(file, flags), listen());
  await writeOutput(
    await draw(status, format, isStdout(flags.output) ? paintFor(process.stdout) : unpainted),
    flags.output,
  );
  return 0;
}

async function draw(status: flow.Status, format: GraphFormat, paint: Paint): Promise<string[]> {
  switch (format) {
    case "text":
      return (await import("../../render/graph/terminal.js")).terminalGraph(status, paint);
    case "dot":
      return (await import("../../render/graph/shape.js")).dotGraph(status);
    case "mermaid":
      return (await import("../../render/graph/shape.js")).mermaidGraph(status);
    case "svg":
      return (await import("../../render/graph/svg.js")).svgGraph(status);
  }
}
