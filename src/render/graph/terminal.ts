// The graph of jobs as text for a terminal.
import { STATE_COLOURS, total } from "../states.js";
import { count, type Paint, some } from "../text.js";
import {
  caption,
  type Edges,
  parentsOf,
  type Run,
  reversed,
  sharedPrefix,
  withoutImplied,
} from "./shape.js";

/** Up to this many lanes are easy to follow, and a picture that needs more is simplified. */
const FEW_LANES = 6;
const MAX_LANES = 16;
/**
 * In a simplified picture, a job with this many parents is named beside them and not joined to
 * them.
 */
const MANY_PARENTS = 10;
/**
 * Captions line up after names no longer than this. With longer ones, the state goes before the
 * name.
 */
const ALIGNED_NAME = 32;

interface Picture {
  rows: Row[];
  /** For each job, the parents that point to it by name. */
  namedParents: Edges;
  implied: number;
}

/** A job on each row, below the jobs that it needs. */
export function terminalGraph(run: Run, paint: Paint): string[] {
  const { rows, namedParents, implied } = arrange(parentsOf(run.jobs));
  const namedChildren = reversed(namedParents);
  const prefix = sharedPrefix(run.jobs);
  const names = run.jobs.map(({ job }) => job.slice(prefix.length));
  const named = (jobs: number[]): string =>
    some(
      jobs.map((job) => names[job]!),
      3,
    );
  const width = rows.reduce((most, row) => Math.max(most, row.picture.length), 0);
  const longest = names.reduce((most, name) => Math.max(most, name.length), 0);
  const hasLongNames = longest > ALIGNED_NAME;
  const stateWidth = run.jobs.reduce((most, { state }) => Math.max(most, state.length), 0);

  const lines = rows.map(({ job: i, picture, unlinked }) => {
    if (i === undefined) return picture;
    const job = run.jobs[i]!;
    const inColour = (text: string): string =>
      run.scheduler ? paint(STATE_COLOURS[job.state], text) : text;
    const single = total(job.counts) === 1 && job.after.length === 0;
    const cells = [
      picture.padEnd(width).replace(MARKS, inColour),
      hasLongNames && run.scheduler ? inColour(job.state.padEnd(stateWidth)) : "",
      names[i]!.padEnd(hasLongNames ? 0 : longest),
      single && (hasLongNames || !run.scheduler) ? "" : caption(job, run, paint),
      unlinked.length > 0 ? paint("dim", `← ${named(unlinked)}`) : "",
      namedParents[i]!.length > 0
        ? paint("dim", `← ${count(namedParents[i]!.length, "job")} above`)
        : "",
      namedChildren[i]!.length > 0 ? paint("dim", `→ ${named(namedChildren[i]!)}`) : "",
    ];
    return cells.filter(Boolean).join("  ").trimEnd();
  });

  const notes = [
    prefix && `Every name starts with ${prefix}`,
    lines.some((line) => line.includes("←")) ? "In place of a line: ← needs, → is needed by." : "",
    implied > 0
      ? `Not drawn: ${count(implied, "need")} that a longer path implies. --format svg draws all.`
      : "",
  ].filter(Boolean);
  return notes.length > 0 ? [...lines, "", ...notes.map((note) => paint("dim", note))] : lines;
}

function arrange(all: Edges): Picture {
  const whole = layOutLanes(all, FEW_LANES);
  if (isComplete(whole)) return { rows: whole, namedParents: all.map(() => []), implied: 0 };
  const direct = withoutImplied(all);
  const namedParents = direct.map((own) => (own.length >= MANY_PARENTS ? own : []));
  const wide = layOutLanes(direct, MAX_LANES, namedParents);
  // Where even many lanes cannot hold it, they only get in the way.
  const rows = isComplete(wide) ? wide : layOutLanes(direct, FEW_LANES, namedParents);
  return { rows, namedParents, implied: all.flat().length - direct.flat().length };
}

function isComplete(rows: Row[]): boolean {
  return rows.every((row) => row.unlinked.length === 0);
}

// Lays a graph out as `git log --graph` does: a job on each row, and lanes that run down to the
// jobs that need it. A lane stands for the set of jobs that it has yet to reach. Lanes with equal
// sets are joined, so that neither a job with a hundred children nor one with a hundred parents
// takes more than one.

export interface Row {
  /** The job is absent where lanes only join or pass. */
  job?: number;
  /** Lane i is at character 2i. */
  picture: string;
  /** Parents for which there was no lane. */
  unlinked: number[];
}

/** A lane runs on down from the round mark, and none from the square one. */
export const MARKS: RegExp = /[●■]/;

/** Graphs this small have room for a row of lanes between jobs. */
const MAX_JOBS_TO_SPACE_OUT = 16;

type Lane = Set<number> | undefined;

/**
 * The narrowest of a few orders, in at most `most` lanes. No lane leads to a job that has
 * `namedParents` parents.
 */
export function layOutLanes(parents: Edges, most: number, namedParents: Edges = []): Row[] {
  const children = reversed(parents);
  const drawn = reversed(parents.map((own, job) => (namedParents[job]?.length ? [] : own)));
  const orders = [
    [...parents.keys()],
    childrenFirst(parents, children),
    parentsLate(parents, children),
  ];
  const layouts = orders.map((order) => draw(order, drawn, most));
  return layouts.reduce((best, rows) => (costOf(rows) < 0.9 * costOf(best) ? rows : best));
}

/** A wide picture is harder to read, and a need that has no line is much harder. */
function costOf(rows: Row[]): number {
  return rows.reduce((sum, row) => sum + row.picture.length + 40 * row.unlinked.length, 0);
}

/** Follows each branch as far as it can go before starting the next. */
function childrenFirst(parents: Edges, children: Edges): number[] {
  const missing = parents.map((own) => own.length);
  const ready = [...parents.keys()].filter((job) => missing[job] === 0).reverse();
  const order: number[] = [];
  for (let job = ready.pop(); job !== undefined; job = ready.pop()) {
    order.push(job);
    const freed = children[job]!.filter((child) => --missing[child]! === 0);
    // Leaves go first, as they need no lane.
    freed.sort((a, b) => Math.sign(children[b]!.length) - Math.sign(children[a]!.length) || b - a);
    for (const child of freed) ready.push(child);
  }
  return order;
}

/**
 * Puts each job just before the first that needs it, longest branch first, and leaves as early as
 * they can be.
 */
function parentsLate(parents: Edges, children: Edges): number[] {
  const depth: number[] = [];
  for (const own of parents)
    depth.push(own.reduce((most, parent) => Math.max(most, depth[parent]! + 1), 0));
  const deepestLast = (jobs: number[]): number[] =>
    jobs.toSorted((a, b) => depth[a]! - depth[b]! || b - a);
  const missing = parents.map((own) => own.length);
  const placed = new Set<number>();
  const stack = deepestLast([...parents.keys()].filter((job) => children[job]!.length === 0));
  for (let job = stack.pop(); job !== undefined; job = stack.pop()) {
    if (placed.has(job)) continue;
    if (missing[job]! > 0) {
      stack.push(job);
      for (const parent of deepestLast(parents[job]!)) stack.push(parent);
      continue;
    }
    placed.add(job);
    for (const child of children[job]!)
      if (--missing[child]! === 0 && children[child]!.length <= 1) stack.push(child);
  }
  return [...placed];
}

function draw(order: number[], children: Edges, most: number): Row[] {
  const lanes: Lane[] = [];
  const unlinked: Edges = children.map(() => []);
  const rows: Row[] = [];
  for (const job of order) {
    if (order.length <= MAX_JOBS_TO_SPACE_OUT && rows.at(-1)?.job !== undefined) {
      rows.push({
        picture: lanes
          .map((lane) => (lane ? "│" : " "))
          .join(" ")
          .trimEnd(),
        unlinked: [],
      });
    }
    const feeding = [...lanes.keys()].filter((i) => lanes[i]?.delete(job));
    for (const i of feeding) if (lanes[i]!.size === 0) lanes[i] = undefined;
    const column = feeding.find((i) => !lanes[i]) ?? freeLane(lanes, feeding[0] ?? 0, most);
    const own = new Set(children[job]);
    if (own.size > 0 && (column < most || lanes.some((lane) => same(lane, own))))
      lanes[column] = own;
    else for (const child of own) unlinked[child]!.push(job);
    rows.push({
      job,
      picture: picture(lanes, column, lanes[column] ? "●" : "■", feeding),
      unlinked: unlinked[job]!,
    });

    for (const changed of [column, ...feeding]) {
      const equal = [...lanes.keys()].filter((i) => same(lanes[i], lanes[changed]));
      if (equal.length < 2) continue;
      const [kept, ...joined] = equal as [number, ...number[]];
      for (const i of joined) lanes[i] = undefined;
      rows.push({ picture: picture(lanes, kept, "├", joined), unlinked: [] });
    }
  }
  return rows;
}

/** To the right of `near` if there is room, so that children read as indented. */
function freeLane(lanes: Lane[], near: number, most: number): number {
  const free = [...Array(most).keys()].filter((i) => !lanes[i]);
  return free.find((i) => i >= near) ?? free.at(-1) ?? most;
}

function same(a: Lane, b: Lane): boolean {
  if (!a || !b || a.size !== b.size) return false;
  if (a !== b) for (const job of a) if (!b.has(job)) return false;
  return true;
}

/**
 * One row: `mark` in its column, with a line to it from each lane in `linked`. Other lanes pass
 * over that line.
 */
function picture(lanes: Lane[], column: number, mark: string, linked: number[]): string {
  const left = Math.min(column, ...linked);
  const right = Math.max(column, ...linked);
  let text = "";
  for (let i = 0; i < Math.max(lanes.length, right + 1); i++) {
    const side = i === left ? 0 : i === right ? 2 : 1;
    if (i === column) text += mark;
    else if (linked.includes(i)) text += (lanes[i] ? "├┼┤" : "╰┴╯")[side];
    else text += lanes[i] ? "│" : left < i && i < right ? "─" : " ";
    text += left <= i && i < right ? "─" : " ";
  }
  return text.trimEnd();
}
