// One page that needs no other file. All but the task table is plain HTML, which reads without
// scripts too.
import { createHash } from "node:crypto";
import type { History } from "../../../api/history-types.js";
import { escaped, STATE_INKS } from "../../markup.js";
import { STATES } from "../../states.js";
import type { ReportContext } from "../overview.js";
import script from "../page/main.ts?page";
import baseStyle from "../style/base.css?raw";
import graphStyle from "../style/graph.css?raw";
import headerStyle from "../style/header.css?raw";
import tableStyle from "../style/tables.css?raw";
import timelineStyle from "../style/timeline.css?raw";
import { failuresSection } from "./failures.js";
import { graphSection } from "./graph.js";
import { header } from "./header.js";
import { resourcesSection } from "./resources.js";
import { scriptsSection } from "./scripts.js";
import { taskData, tasksSection } from "./tasks.js";
import { timelineSection } from "./timeline.js";

export function* htmlReport(history: History, context: ReportContext): Generator<string> {
  const hash = createHash("sha256").update(script).digest("base64");
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${hash}'`;
  const stateStyles = STATES.map((state) => {
    const [strong, pale] = STATE_INKS[state];
    return `.${state} { --strong: ${strong}; --pale: ${pale}; }`;
  });
  const styles = [baseStyle, headerStyle, graphStyle, timelineStyle, tableStyle, ...stateStyles];
  yield `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${escaped(history.status.pipeline)}: flow report</title>
<style>${styles.join("\n")}</style>`;
  yield* header(history, context);
  yield "<main>";
  yield* graphSection(history);
  yield* failuresSection(history);
  yield* timelineSection(history, context.now);
  yield* resourcesSection(history);
  yield* scriptsSection(history);
  yield* tasksSection(history);
  yield "</main>";
  yield* taskData(history, context.now);
  yield `<script>${script}</script>\n</html>`;
}
