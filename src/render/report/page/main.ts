// The program that runs in the report's page. It puts users' text there only as `textContent`.
import { COLUMNS, type TaskRow } from "./task-row.js";

/** An element that the page always has. */
export function one<T extends Element = HTMLElement>(selector: string): T {
  return document.querySelector<T>(selector)!;
}

export function all<T extends Element = HTMLElement>(selector: string): T[] {
  return [...document.querySelectorAll<T>(selector)];
}

// Filters, sorts and pages the task table.

const PAGE_SIZE = 100;

interface Filter {
  search: string;
  job: string;
  state: string;
}

const NO_FILTER: Filter = { search: "", job: "", state: "" };

export class TaskTable {
  readonly #search = one<HTMLInputElement>("#search");
  readonly #job = one<HTMLSelectElement>("#job");
  readonly #state = one<HTMLSelectElement>("#state");
  readonly #previous = one<HTMLButtonElement>("#previous");
  readonly #next = one<HTMLButtonElement>("#next");
  readonly #headings = all("#tasks thead th");
  #tasks: TaskRow[] = JSON.parse(one("#data").textContent!);
  #matching: TaskRow[] = [];
  #first = 0;

  /** Each entry of the browser's history holds its filter, so that Back and Reload restore it. */
  enable(): void {
    for (const control of [this.#search, this.#job, this.#state]) {
      control.addEventListener("input", () => {
        this.#applyFilter();
        history.replaceState(this.#filter(), "");
      });
    }
    for (const link of all("a[data-filter]")) {
      link.addEventListener("click", (event) => {
        event.preventDefault();
        history.replaceState(this.#filter(), "");
        this.#setFilter(JSON.parse(link.dataset.filter!));
        history.pushState(this.#filter(), "", "#tasks");
        one("#tasks").scrollIntoView();
        one("#tasks .card").focus({ preventScroll: true });
      });
    }
    addEventListener("popstate", () => this.#setFilter(history.state ?? this.#filter()));
    for (const [column, heading] of this.#headings.entries())
      heading.addEventListener("click", () => this.#sort(column));
    this.#previous.addEventListener("click", () => this.#show(this.#first - PAGE_SIZE));
    this.#next.addEventListener("click", () => this.#show(this.#first + PAGE_SIZE));
    this.#setFilter(history.state ?? NO_FILTER);
  }

  #filter(): Filter {
    return { search: this.#search.value, job: this.#job.value, state: this.#state.value };
  }

  #setFilter({ search, job, state }: Filter): void {
    this.#search.value = search;
    this.#job.value = job;
    this.#state.value = state;
    this.#applyFilter();
  }

  #applyFilter(): void {
    this.#matching = this.#tasks.filter(matcher(this.#filter()));
    this.#show(0);
  }

  /** The first click sorts numbers from the largest, and words from the first. */
  #sort(column: number): void {
    const heading = this.#headings[column]!;
    const isNumeric = COLUMNS[column]!.show !== undefined;
    const was = heading.getAttribute("aria-sort");
    const isDescending = was === null ? isNumeric : was === "ascending";
    for (const other of this.#headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (a: TaskRow, b: TaskRow): number =>
      isNumeric
        ? Number(a[column] ?? -1) - Number(b[column] ?? -1)
        : collator.compare(String(a[column]), String(b[column]));
    this.#tasks.sort((a, b) => (isDescending ? compare(b, a) : compare(a, b)));
    this.#applyFilter();
  }

  #show(first: number): void {
    this.#first = first;
    const page = this.#matching.slice(first, first + PAGE_SIZE);
    one("#rows").replaceChildren(...page.map(rowElement));
    const [from, to, total] = [first + 1, first + page.length, this.#matching.length].map((n) =>
      n.toLocaleString("en"),
    );
    one("#shown").textContent =
      page.length > 0 ? `${from} to ${to} of ${total}` : "No task matches";
    this.#previous.disabled = first === 0;
    this.#next.disabled = first + PAGE_SIZE >= this.#matching.length;
  }
}

/** A task must hold every word of the search. A phrase in quotes must end where a word does. */
function matcher({ search, job, state }: Filter): (task: TaskRow) => boolean {
  const patterns = [...search.matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => {
    const literal = (phrase ?? word).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(phrase ? `${literal}(?!\\w)` : literal, "i");
  });
  return ([id, taskState, , , , , , host, detail]) => {
    if (state && taskState !== state) return false;
    if (job && id !== job && !id.startsWith(`${job}[`)) return false;
    return patterns.every((pattern) => pattern.test(`${id} ${taskState} ${host} ${detail}`));
  };
}

function rowElement(task: TaskRow): HTMLTableRowElement {
  const row = document.createElement("tr");
  for (const [i, { title, show }] of COLUMNS.entries()) {
    const cell = row.insertCell();
    const value = task[i] ?? "";
    cell.textContent = typeof value === "number" ? show!(value) : value;
    if (show) cell.className = "figure";
    if (title === "State") cell.className = `dot ${value}`;
    else if (title === "Task" || title === "Detail") cell.className = "long";
    else cell.dataset.label = title;
  }
  return row;
}

// Choosing a job in the graph marks it and the jobs that are blocked after it, and shows its panel.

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

const MESSAGE_MS = 2000;

export function enableCopyButtons(): void {
  for (const button of all("button.copy")) {
    button.hidden = false;
    button.addEventListener("click", async () => {
      button.textContent = (await copy(button.previousElementSibling!)) ? "Copied" : "Selected";
      setTimeout(() => {
        button.textContent = "Copy";
      }, MESSAGE_MS);
    });
  }
}

/** A page that is served over plain HTTP has no clipboard. There the text is only selected. */
async function copy(code: Element): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    return true;
  } catch {
    getSelection()?.selectAllChildren(code);
    return false;
  }
}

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
