import { STATE_COLOURS, total } from "../states.js";
import { count, type Paint, some } from "../text.js";
import { layOutLanes, MARKS, type Row } from "./lanes.js";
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
