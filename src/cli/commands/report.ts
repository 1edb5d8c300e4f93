import { extname } from "node:path";
import { history } from "../../api/history.js";
import type { History } from "../../api/history-types.js";
import type { ReportContext } from "../../render/report/overview.js";
import { type Paint, unpainted } from "../../render/text.js";
import { isStdout, writeOutput } from "../output/destination.js";
import { listen } from "../output/progress.js";
import { nextSteps } from "../output/status-text.js";
import { paintFor } from "../output/terminal.js";
import { type RunOptions, targetOf } from "../target.js";

type Format = "html" | "junit" | "text" | "methods";

const FORMATS: Record<string, Format> = { ".xml": "junit", ".txt": "text", ".md": "methods" };

export async function report(
  file: string | undefined,
  flags: RunOptions & { format?: Format; output?: string },
): Promise<number> {
  const format = flags.format ?? FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "html";
  const target = targetOf(file, flags);
  const found = await history(target, {
    usage: format !== "junit",
    methods: format === "html" || format === "methods",
    asSubmitted: format === "methods",
    ...listen(),
  });
  const output =
    flags.output ?? (format === "html" ? `${found.status.pipeline}-report.html` : undefined);
  const context: ReportContext = {
    now: Date.now() / 1000,
    nextSteps: nextSteps(found.status, target),
    folder: process.cwd(),
  };
  const paint = isStdout(output) ? paintFor(process.stdout) : unpainted;
  await writeOutput(await render(found, format, context, paint), output);
  return 0;
}

async function render(
  found: History,
  format: Format,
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
