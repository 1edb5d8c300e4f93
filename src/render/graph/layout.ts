import { Graph, layout } from "@dagrejs/dagre";
import { groupBy } from "../text.js";
import type { Edges } from "./shape.js";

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
