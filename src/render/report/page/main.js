// Runs in the report's page: filters, sorts and pages the task table. Text reaches the page only as textContent.

/** @typedef {[id: string, state: string, attempt: ?number, queued: ?number, ran: ?number, mb: ?number, host: string, detail: string]} Task */

const PAGE = 100;
const [search, job, state, rows, shown, previous, next] =
  "search job state rows shown previous next".split(" ").map((id) => document.getElementById(id));
/** @type {Task[]} */
const tasks = JSON.parse(document.getElementById("data").textContent);
const headings = [...document.querySelectorAll("#tasks thead th")];
let ordered = tasks;
let matching = tasks;
let first = 0;

/** @param {number} seconds */
function time(seconds) {
  if (seconds < 60) return `${seconds < 10 ? seconds : Math.floor(seconds)}s`;
  const minutes = Math.floor(seconds / 60);
  const text =
    minutes < 60
      ? `${minutes}m${Math.floor(seconds % 60)}s`
      : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
  return text.replace(/(?<=[hm])0[ms]$/, "");
}

/** @param {number} mb */
function memory(mb) {
  return mb < 1024 ? `${Math.ceil(mb)}M` : `${Number((mb / 1024).toFixed(1))}G`;
}

/** @param {Task} task */
function row(task) {
  const formats = [String, String, String, time, time, memory, String, String];
  const line = document.createElement("tr");
  for (const [i, value] of task.entries()) {
    const cell = line.insertCell();
    cell.textContent = value === null ? "" : formats[i](value);
    cell.className = i === 1 ? `dot ${value}` : headings[i].className;
  }
  return line;
}

/** @param {number} from */
function show(from) {
  first = from;
  const page = matching.slice(first, first + PAGE);
  rows.replaceChildren(...page.map(row));
  const [start, end, all] = [first + 1, first + page.length, matching.length].map((n) =>
    n.toLocaleString("en"),
  );
  shown.textContent = page.length === 0 ? "No task matches" : `${start} to ${end} of ${all}`;
  previous.disabled = first === 0;
  next.disabled = first + PAGE >= matching.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [wantedJob, wantedState] = [job.value, state.value];
  matching = ordered.filter(([id, taskState, , , , , host, detail]) => {
    if (wantedState && taskState !== wantedState) return false;
    if (wantedJob && id !== wantedJob && !id.startsWith(`${wantedJob}[`)) return false;
    const text = words.length > 0 ? `${id} ${taskState} ${host} ${detail}`.toLowerCase() : "";
    return words.every((word) => text.includes(word));
  });
  show(0);
}

/** Figures start with the largest, words with the first. @param {number} column */
function sort(column) {
  const was = headings[column].ariaSort;
  const figures = headings[column].className === "figure";
  const descending = was ? was === "ascending" : figures;
  for (const heading of headings) heading.ariaSort = null;
  headings[column].ariaSort = descending ? "descending" : "ascending";
  const compare = figures
    ? (a, b) => (a ?? -1) - (b ?? -1)
    : new Intl.Collator("en", { numeric: true }).compare;
  ordered = [...tasks].sort((a, b) => (descending ? -1 : 1) * compare(a[column], b[column]));
  filter();
}

for (const control of [search, job, state]) control.addEventListener("input", filter);
for (const [column, heading] of headings.entries())
  heading.addEventListener("click", () => sort(column));
previous.addEventListener("click", () => show(first - PAGE));
next.addEventListener("click", () => show(first + PAGE));
document.addEventListener("click", ({ target }) => {
  const chosen = target.closest("[data-job], [data-state]")?.dataset;
  if (!chosen) return;
  [search.value, job.value, state.value] = ["", chosen.job ?? "", chosen.state ?? ""];
  filter();
  document.getElementById("tasks").scrollIntoView();
});
filter();
