// The program that runs in the report's page. It puts users' text there only as `textContent`.
import { enableCopyButtons } from "./copy.js";
import { all } from "./dom.js";
import { enableGraph } from "./graph.js";
import { TaskTable } from "./task-table.js";

new TaskTable().enable();
enableGraph();
enableCopyButtons();

// A link to a closed card opens the card.
for (const link of all<HTMLAnchorElement>('a[href^="#"]')) {
  link.addEventListener("click", () => {
    const target = document.getElementById(link.hash.slice(1));
    if (target instanceof HTMLDetailsElement) target.open = true;
  });
}
