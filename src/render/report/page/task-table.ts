// Filters, sorts and pages the task table.
import { all, one } from "./dom.js";
import { COLUMNS, type TaskRow } from "./task-row.js";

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
