// Declares the commands that explain a result, draw a pipeline or write a report on its run.
import { type Command, Option } from "@commander-js/extra-typings";
import {
  addFileCommand,
  addSelectorCommand,
  type Finish,
  JSON_HELP,
  varsOption,
} from "./shared.js";

const GRAPH_FORMATS = ["text", "dot", "mermaid", "svg"] as const;
const REPORT_FORMATS = ["html", "junit", "text", "methods"] as const;

export function defineReportCommands(program: Command, finish: Finish): void {
  addSelectorCommand(program, {
    name: "why",
    summary: "say what made a file or a task's result, and from what",
    examples: ["flow why results/all.tsv", "flow why pipeline.yaml 'align[S1]'"],
  })
    .usage("[FILE] TASK-or-PATH [options]")
    .option("--json", JSON_HELP)
    .action(async (words, options) => {
      const { why } = await import("../commands/why.js");
      finish(await why(words, options));
    });

  const graphFormat = new Option("--format <FORMAT>", "default: text, or by the file's ending");
  addFileCommand(program, {
    name: "graph",
    summary: "draw the jobs, coloured by state once there is a run",
    examples: ["flow graph pipeline.yaml", "flow graph pipeline.yaml --output graph.svg"],
  })
    .addOption(graphFormat.choices(GRAPH_FORMATS))
    .addOption(varsOption("draw the pipeline with this file of variables"))
    .option("-o, --output <FILE>", "write to this file")
    .action(async (file, options) => {
      const { graph } = await import("../commands/report.js");
      finish(await graph(file, options));
    });

  const reportFormat = new Option("--format <FORMAT>", "default: html, or by the file's ending");
  addFileCommand(program, {
    name: "report",
    summary: "write a page on the run: timeline, failures, resources used",
    examples: [
      "flow report pipeline.yaml",
      "flow report pipeline.yaml --format text",
      "flow report pipeline.yaml --format methods --output methods.md",
      "flow report pipeline.yaml --format junit --output results.xml",
    ],
  })
    .addOption(reportFormat.choices(REPORT_FORMATS))
    .option(
      "-o, --output <FILE>",
      "write to this file, or - for stdout (default: NAME-report.html for html, else stdout)",
    )
    .action(async (file, options) => {
      const { report } = await import("../commands/report.js");
      finish(await report(file, options));
    });
}
