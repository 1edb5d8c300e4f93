// Choosing a job in the graph marks it and the jobs that are blocked after it, and shows its panel.
import { all, one } from "./dom.js";

const card = one("#graph .card");
const boxes = all<SVGGElement>("#graph [data-job]");
const edges = all<SVGPathElement>("#graph [data-from]");
const panels = all("#graph [data-panel]");

export function enableGraph(): void {
  for (const box of boxes) {
    box.tabIndex = 0;
    box.setAttribute("role", "button");
    box.setAttribute("aria-pressed", "false");
    box.addEventListener("click", () => choose(box));
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(box);
    });
  }
  one("#graph label").hidden = card.scrollWidth <= card.clientWidth;

  // The page comes with the panel of the first failed job showing.
  const failed = panels.find((panel) => !panel.hidden)?.dataset.panel;
  const box = boxes.find(({ dataset }) => dataset.job === failed);
  if (!box) return;
  choose(box);
  centre(box);
  one("#fit").addEventListener("change", () => centre(one('#graph [aria-pressed="true"]')));
}

function choose(chosen: SVGGElement): void {
  const { job } = chosen.dataset;
  for (const panel of panels) panel.hidden = panel.dataset.panel !== job;
  const names = panels.find((panel) => !panel.hidden)!.dataset.blocked!;
  const blocked = new Set<string | undefined>(names.split(" "));
  for (const box of boxes) {
    box.setAttribute("aria-pressed", String(box === chosen));
    box.classList.toggle("marked", blocked.has(box.dataset.job));
  }
  for (const edge of edges) {
    const { from, to } = edge.dataset;
    edge.classList.toggle("marked", (from === job || blocked.has(from)) && blocked.has(to));
  }
}

/** Scrolls the card alone, where `scrollIntoView` would move the whole page too. */
function centre(box: Element): void {
  const inner = box.getBoundingClientRect();
  const outer = card.getBoundingClientRect();
  card.scrollBy(
    inner.left + inner.width / 2 - (outer.left + outer.width / 2),
    inner.top + inner.height / 2 - (outer.top + outer.height / 2),
  );
}
