// The graph of jobs as an SVG picture, and the layout of its boxes.

import { Graph, layout } from "@dagrejs/dagre";
import type { JobStatus } from "../../types.js";
import { attributes, escaped, STATE_INKS } from "../markup.js";
import { STATES, total } from "../states.js";
import { groupBy } from "../text.js";
import { caption, type Edges, parentsOf, type Run, sharedPrefix } from "./shape.js";

const HEIGHT = 50;
const PADDING = 12;
const PAGE_WIDTH = 1100;
const LINE = "#8c959f";
const FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const ARROW =
  '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" orient="auto" ' +
  'markerUnits="userSpaceOnUse" markerWidth="7" markerHeight="7">' +
  `<path d="M0 0L8 4L0 8z" fill="${LINE}"/></marker>`;

/**
 * The graph as one `<svg>` element. Text is monospaced, so that its width is known without a font
 * at hand.
 */
export function svgGraph(run: Run): string[] {
  const prefix = sharedPrefix(run.jobs).length;
  const parents = parentsOf(run.jobs);
  const widths = run.jobs.map(
    (job) =>
      2 * PADDING +
      Math.ceil(Math.max(7.9 * (job.job.length - prefix), 6.7 * caption(job, run).length, 50)),
  );
  const layout = layOut(parents, widths, HEIGHT, PAGE_WIDTH);
  const [width, height] = [Math.ceil(layout.width), Math.ceil(layout.height)];
  const size = attributes({ width, height, viewBox: `0 0 ${width} ${height}` });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="${FONTS}">`,
    `<title>${escaped(run.pipeline)}</title>`,
    ARROW,
    `<g fill="none" stroke="${LINE}" stroke-width="1.2" marker-end="url(#arrow)">`,
    ...parents.flatMap((own, child) =>
      own.map((parent) => {
        const ends = attributes({
          "data-from": run.jobs[parent]!.job,
          "data-to": run.jobs[child]!.job,
        });
        return `<path ${ends} d="${edgePath(layout, widths, parent, child)}"/>`;
      }),
    ),
    "</g>",
    ...run.jobs.map((job, i) =>
      box(job, run, job.job.slice(prefix), layout.centres[i]!, widths[i]!),
    ),
    "</svg>",
  ];
}

function edgePath(
  { across, centres, bends }: Layout,
  widths: number[],
  parent: number,
  child: number,
): string {
  const side = (job: number, sign: number): Point => {
    const { x, y } = centres[job]!;
    return across ? { x: x + (sign * widths[job]!) / 2, y } : { x, y: y + (sign * HEIGHT) / 2 };
  };
  const between = bends(parent, child);
  // A bend alone is only the edge's middle, and one curve is smoother without it.
  const points = [side(parent, 1), ...(between.length > 1 ? between : []), side(child, -1)];
  const curves = points.slice(1).map((to, i) => {
    const from = points[i]!;
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    const controls = across ? [x, from.y, x, to.y] : [from.x, y, to.x, y];
    return `C${[...controls, to.x, to.y].map(Math.round).join(" ")}`;
  });
  return `M${Math.round(points[0]!.x)} ${Math.round(points[0]!.y)}${curves.join("")}`;
}

function box(job: JobStatus, run: Run, label: string, centre: Point, width: number): string {
  const [strong, pale] = STATE_INKS[run.scheduler === null ? "new" : job.state];
  const corner = [centre.x - width / 2, centre.y - HEIGHT / 2].map(Math.round).join(" ");
  const outline = attributes({
    width,
    height: HEIGHT,
    rx: 6,
    fill: pale,
    stroke: strong,
    "stroke-width": job.state === "failed" ? 2.5 : 1,
    "vector-effect": "non-scaling-stroke",
  });
  return [
    `<g data-job="${escaped(job.job)}" transform="translate(${corner})">`,
    `<title>${escaped(job.job)}</title>`,
    `<rect ${outline}/>`,
    `<text x="${PADDING}" y="20" font-size="13" font-weight="bold" fill="#1f2328">`,
    `${escaped(label)}</text>`,
    `<text x="${PADDING}" y="36" font-size="11" fill="#4b535d">${caption(job, run)}</text>`,
    ...bar(job, width - 2 * PADDING),
    "</g>",
  ].join("");
}

/** The shares of a job's states, where it has several. */
function bar({ counts }: JobStatus, width: number): string[] {
  const present = STATES.filter((state) => counts[state]);
  let x = PADDING;
  return (present.length > 1 ? present : []).map((state) => {
    const share = (width * counts[state]!) / total(counts);
    x += share;
    const place = `x="${(x - share).toFixed(1)}" y="41" width="${Math.max(1, share).toFixed(1)}"`;
    return `<rect ${place} height="4" fill="${STATE_INKS[state][0]}"/>`;
  });
}

/** Past this many boxes and bends dagre takes seconds, and then overflows the stack. */
const MAX_FOR_DAGRE = 2500;
const MARGIN = 12;
const GAP = 14;
const RANK_GAP = 44;

export interface Point {
  x: number;
  y: number;
}

export interface Layout {
  /** Whether edges run to the right, or down. */
  across: boolean;
  width: number;
  height: number;
  centres: Point[];
  /** The bends of the edge between two jobs, without its ends. */
  bends(parent: number, child: number): Point[];
}

/** Places boxes of these widths, across the page unless only down it fits in `room`. */
export function layOut(parents: Edges, widths: number[], height: number, room: number): Layout {
  const ranks: number[] = [];
  for (const own of parents)
    ranks.push(own.reduce((most, parent) => Math.max(most, ranks[parent]! + 1), 0));
  const boxesAndBends = parents.reduce(
    (sum, own, i) => own.reduce((all, parent) => all + ranks[i]! - ranks[parent]!, sum + 1),
    0,
  );
  if (boxesAndBends > MAX_FOR_DAGRE) return inColumns(parents, ranks, widths, height);
  const across = withDagre(parents, widths, height, true);
  if (across.width <= room || parents.length > 60) return across;
  const down = withDagre(parents, widths, height, false);
  return down.width < across.width && across.width > 1.25 * room ? down : across;
}

function withDagre(parents: Edges, widths: number[], height: number, across: boolean): Layout {
  const graph = new Graph();
  const ranksep = across ? RANK_GAP : RANK_GAP * 0.7;
  graph.setGraph({
    rankdir: across ? "LR" : "TB",
    nodesep: GAP,
    edgesep: 8,
    ranksep,
    marginx: MARGIN,
    marginy: MARGIN,
  });
  for (const [i, width] of widths.entries()) graph.setNode(`j${i}`, { width, height });
  for (const [i, own] of parents.entries())
    for (const parent of own) graph.setEdge(`j${parent}`, `j${i}`, {});
  layout(graph);
  return {
    across,
    width: graph.graph().width,
    height: graph.graph().height,
    centres: widths.map((_width, i) => graph.node(`j${i}`)),
    bends: (parent: number, child: number): Point[] =>
      graph.edge(`j${parent}`, `j${child}`).points.slice(1, -1),
  };
}

/**
 * A column for each rank, with each job near the middle of its parents. Edges go straight, under
 * other boxes.
 */
function inColumns(parents: Edges, ranks: number[], widths: number[], height: number): Layout {
  // Parents come first, so the ranks are met in order.
  const columns = groupBy(ranks.keys(), (job) => String(ranks[job])).values();
  const centres: Point[] = [];
  let left = MARGIN;
  let bottom = 0;
  for (const column of columns) {
    const width = column.reduce((most, job) => Math.max(most, widths[job]!), 0);
    const wanted = column.map((job) => {
      const own = parents[job]!;
      return { job, y: own.reduce((sum, parent) => sum + centres[parent]!.y / own.length, 0) };
    });
    let y = MARGIN - height / 2 - GAP;
    for (const place of wanted.sort((a, b) => a.y - b.y)) {
      y = Math.max(y + height + GAP, column.length < 20 ? place.y : 0);
      centres[place.job] = { x: left + width / 2, y };
    }
    bottom = Math.max(bottom, y + height / 2);
    left += width + 3 * RANK_GAP;
  }
  return {
    across: true,
    width: left - 3 * RANK_GAP + MARGIN,
    height: bottom + MARGIN,
    centres,
    bends: () => [],
  };
}
