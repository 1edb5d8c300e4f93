// The program that runs in the report's page. It puts users' text there only as `textContent`.
import { COLUMNS, type TaskRow } from "./task-row.js";

/** An element that the page always has. */
function one<T extends Element = HTMLElement>(selector: string): T {
  return document.querySelector<T>(selector)!;
}

function all<T extends Element = HTMLElement>(selector: string): T[] {
  return [...document.querySelectorAll<T>(selector)];
}

// Filters, sorts and pages the task table.

const PAGE_SIZE = 100;

interface Filter {
  search: string;
  job: string;
  state: string;
}

interface Sort {
  column: number;
  isDescending: boolean;
}

/** Each entry of the browser's history holds one of these, so that Back and Reload restore it. */
interface View extends Filter {
  sort: Sort | null;
}

const WHOLE_TABLE: View = { search: "", job: "", state: "", sort: null };

class TaskTable {
  readonly #search = one<HTMLInputElement>("#search");
  readonly #job = one<HTMLSelectElement>("#job");
  readonly #state = one<HTMLSelectElement>("#state");
  readonly #previous = one<HTMLButtonElement>("#previous");
  readonly #next = one<HTMLButtonElement>("#next");
  readonly #headings = all("#tasks thead th");
  readonly #tasks: TaskRow[] = JSON.parse(one("#data").textContent!);
  #sort: Sort | null = null;
  #sorted = this.#tasks;
  #matching: TaskRow[] = [];
  #first = 0;

  enable(): void {
    for (const control of [this.#search, this.#job, this.#state]) {
      control.addEventListener("input", () => this.#change({}));
    }
    for (const link of all("a[data-filter]")) {
      link.addEventListener("click", (event) => {
        event.preventDefault();
        history.replaceState(this.#view(), "");
        history.pushState(null, "", "#tasks");
        this.#change(JSON.parse(link.dataset.filter!));
        one("#tasks").scrollIntoView();
        one("#tasks .card").focus({ preventScroll: true });
      });
    }
    addEventListener("popstate", () => this.#change(history.state ?? {}));
    for (const [column, heading] of this.#headings.entries()) {
      heading.addEventListener("click", () => {
        // The first click sorts numbers from the largest, and words from the first.
        const isDescending =
          this.#sort?.column === column ? !this.#sort.isDescending : !!COLUMNS[column]!.show;
        this.#change({ sort: { column, isDescending } });
      });
    }
    this.#previous.addEventListener("click", () => this.#turnPage(-PAGE_SIZE));
    this.#next.addEventListener("click", () => this.#turnPage(PAGE_SIZE));
    this.#change(history.state ?? WHOLE_TABLE);
  }

  #view(): View {
    const [search, job, state] = [this.#search.value, this.#job.value, this.#state.value];
    return { search, job, state, sort: this.#sort };
  }

  #change(changes: Partial<View>): void {
    const view = { ...this.#view(), ...changes };
    if (changes.search !== undefined) this.#search.value = view.search;
    this.#job.value = view.job;
    this.#state.value = view.state;
    if (view.sort !== this.#sort) this.#setSort(view.sort);
    this.#matching = this.#sorted.filter(matcher(view));
    this.#show(0);
    history.replaceState(view, "");
  }

  #setSort(sort: Sort | null): void {
    this.#sort = sort;
    this.#sorted = sort ? this.#tasks.toSorted(comparer(sort)) : this.#tasks;
    for (const heading of this.#headings) heading.removeAttribute("aria-sort");
    const order = sort?.isDescending ? "descending" : "ascending";
    if (sort) this.#headings[sort.column]!.setAttribute("aria-sort", order);
  }

  #turnPage(rows: number): void {
    const first = this.#first + rows;
    if (first >= 0 && first < this.#matching.length) this.#show(first);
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
    // A button that is really disabled would lose the focus.
    this.#previous.setAttribute("aria-disabled", String(first === 0));
    this.#next.setAttribute("aria-disabled", String(first + PAGE_SIZE >= this.#matching.length));
  }
}

/** Rows with nothing in the column come last, in either order. */
function comparer({ column, isDescending }: Sort): (a: TaskRow, b: TaskRow) => number {
  const collator = new Intl.Collator("en", { numeric: true });
  return (first, second) => {
    const [a, b] = [first[column] ?? "", second[column] ?? ""];
    if (a === "" || b === "") return Number(a === "") - Number(b === "");
    const order = typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));
    return isDescending ? -order : order;
  };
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

const KEY_STEPS: Record<string, number> = {
  Enter: 0,
  " ": 0,
  ArrowRight: 1,
  ArrowDown: 1,
  ArrowLeft: -1,
  ArrowUp: -1,
};

const card = one("#graph .card");
const boxes = all<SVGGElement>("#graph [data-job]");
const edges = all<SVGPathElement>("#graph [data-from]");
const panels = all("#graph [data-panel]");

function enableGraph(): void {
  // The graph is one stop for Tab, so that the next stop is the chosen job's panel.
  for (const [nth, box] of boxes.entries()) {
    box.tabIndex = nth === 0 ? 0 : -1;
    box.setAttribute("role", "button");
    box.setAttribute("aria-pressed", "false");
    box.addEventListener("click", () => choose(box));
    box.addEventListener("keydown", (event) => {
      const step = KEY_STEPS[event.key];
      if (step === undefined) return;
      event.preventDefault();
      const next = boxes[nth + step] ?? box;
      choose(next);
      next.focus();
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
    box.tabIndex = box === chosen ? 0 : -1;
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

function enableCopyButtons(): void {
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
