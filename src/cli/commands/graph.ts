import { extname } from "node:path";
import * as flow from "../../index.js";
import { type Paint, unpainted } from "../../render/text.js";
import { isStdout, writeOutput } from "../output/destination.js";
import { listen } from "../output/progress.js";
import { paintFor } from "../output/terminal.js";
import { type RunOptions, targetOf } from "../target.js";

type Format = "text" | "dot" | "mermaid" | "svg";

const FORMATS: Record<string, Format> = {
  ".dot": "dot",
  ".gv": "dot",
  ".mmd": "mermaid",
  ".svg": "svg",
};

export async function graph(
  file: string | undefined,
  flags: RunOptions & { format?: Format; output?: string },
): Promise<number> {
  const format = flags.format ?? FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "text";
  const status = await flow.status(targetOf(file, flags), listen());
  await writeOutput(
    await draw(status, format, isStdout(flags.output) ? paintFor(process.stdout) : unpainted),
    flags.output,
  );
  return 0;
}

async function draw(status: flow.Status, format: Format, paint: Paint): Promise<string[]> {
  switch (format) {
    case "text":
      return (await import("../../render/graph/terminal.js")).terminalGraph(status, paint);
    case "dot":
      return (await import("../../render/graph/languages.js")).dotGraph(status);
    case "mermaid":
      return (await import("../../render/graph/languages.js")).mermaidGraph(status);
    case "svg":
      return (await import("../../render/graph/svg.js")).svgGraph(status);
  }
}
