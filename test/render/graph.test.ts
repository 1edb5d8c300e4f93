import fc from "fast-check";
import { XMLValidator } from "fast-xml-parser";
import { describe, expect, test } from "vitest";
import { dotGraph, mermaidGraph, withoutImplied } from "../../src/render/graph/shape.js";
import { layOut, svgGraph } from "../../src/render/graph/svg.js";
import { layOutLanes, terminalGraph } from "../../src/render/graph/terminal.js";
import { painted, unpainted } from "../../src/render/text.js";
import { graphOf } from "./runs.js";

const diamond = { index: "", align: "index", qc: "index", summary: "align qc" };
const counts = {
  index: { done: 1 },
  align: { done: 7, failed: 1 },
  qc: { running: 2 },
  summary: { blocked: 1 },
};
const range = (length: number) => [...Array(length).keys()];
const draw = (run) => `\n${terminalGraph(run, unpainted).join("\n")}\n`;

const graphs = fc
  .array(fc.array(fc.nat(), { maxLength: 4 }), { minLength: 1, maxLength: 30, size: "max" })
  .map((picks) =>
    picks.map((own, job) => (job === 0 ? [] : [...new Set(own.map((pick) => pick % job))])),
  );

/** Follows the lines as a reader would, and gives each job's parents. */
function read(rows): number[][] {
  const parents: number[][] = [];
  let lanes: number[][] = [];
  for (const { job, picture, unlinked } of rows) {
    const cells = [...picture].filter((_cell, i) => i % 2 === 0);
    const joined = cells.flatMap((cell, i) => ("├┼┤╰┴╯●■".includes(cell) ? (lanes[i] ?? []) : []));
    if (job !== undefined) parents[job] = [...joined, ...unlinked].sort();
    lanes = cells.map((cell, i) => {
      if (cell === "●") return [job];
      if (cell === "├" && job === undefined) return joined;
      return "│├┼┤".includes(cell) ? lanes[i]! : [];
    });
  }
  return parents;
}

describe("in the terminal", () => {
  test("each job is drawn below what it needs, with its states", () => {
    expect(draw(graphOf(diamond, counts))).toBe(`
●    index    done
│
├─●  align    7 done, 1 failed
│ │
● │  qc       2 running
├─╯
■    summary  blocked
`);
  });

  test("marks take their job's colour only once there is a run", () => {
    expect(terminalGraph(graphOf({ a: "" }), painted)).toEqual(["■  a"]);
    expect(terminalGraph(graphOf({ a: "" }, { a: { failed: 1 } }), painted)).toEqual([
      "\x1b[31m■\x1b[0m  a  \x1b[31mfailed\x1b[0m",
    ]);
  });

  test("states go before names that are too long to line them up after", () => {
    const long = "a_name_that_goes_on_and_on_and_on";
    expect(
      draw(graphOf({ [long]: "", b: long }, { [long]: { done: 3, failed: 1 }, b: { blocked: 1 } })),
    ).toBe(`
●  failed   ${long}  3 done, 1 failed
│
■  blocked  b
`);
  });

  test("a hundred branches between one job and another take three lanes", () => {
    const branches = Object.fromEntries(range(100).map((i) => [`b${i}`, "top"]));
    const lines = terminalGraph(
      graphOf({ top: "", ...branches, end: Object.keys(branches).join(" ") }),
      unpainted,
    );
    expect(lines.slice(0, 5)).toEqual([
      "●      top",
      "├─●    b0",
      "├─│─●  b1",
      "│ ├─╯",
      "├─│─●  b2",
    ]);
    expect(lines.at(-1)).toBe("■      end");
  });

  test("a graph too dense for lines names what it cannot draw, and a shared prefix once", () => {
    const name = (word: string, i: number) => `BIG.PIPELINE.${word}${i}`;
    const tiles = range(20).map((i) => [name("tile", i), ""]);
    const pairs = range(20).flatMap((i) =>
      range(i).map((j) => [name(`pair${j}_`, i), `${name("tile", j)} ${name("tile", i)}`]),
    );
    const all = [name("all", 0), [...pairs, ...tiles].map(([job]) => job).join(" ")];
    const lines = terminalGraph(graphOf(Object.fromEntries([...tiles, ...pairs, all])), unpainted);
    expect(Math.max(...lines.map((line) => line.search(/\w/)))).toBe(15);
    expect(lines.find((line) => line.includes("pair18_19"))).toMatch(
      /pair18_19 +(← tile\d+(, tile\d+)? +)?→ all0$/,
    );
    expect(lines.slice(-5)).toEqual([
      "■              all0       ← 190 jobs above",
      "",
      "Every name starts with BIG.PIPELINE.",
      "In place of a line: ← needs, → is needed by.",
      "Not drawn: 20 needs that a longer path implies. --format svg draws all.",
    ]);
  });

  test("following the lines gives back exactly the graph, however few the lanes", () => {
    const property = fc.property(graphs, fc.integer({ min: 1, max: 8 }), (parents, most) => {
      expect(read(layOutLanes(parents, most))).toEqual(parents.map((own) => own.toSorted()));
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("only edges that a longer path implies are dropped", () => {
    expect(withoutImplied([[], [0], [0, 1], [], [0, 2, 3]])).toEqual([[], [0], [1], [], [2, 3]]);
  });
});

test("dot", () => {
  expect(
    dotGraph(graphOf({ "a.1": "", b: "a.1" }, { "a.1": { done: 2 }, b: { failed: 1 } })),
  ).toEqual([
    'digraph "demo" {',
    '  node [shape=box, style="rounded,filled", fillcolor="white", fontname="Helvetica"];',
    '  "a.1" [label="a.1\\n2 done", color="#2da44e", fillcolor="#dff7e5"];',
    '  "b" [label="b\\nfailed", color="#d1242f", fillcolor="#ffe5e3"];',
    '  "a.1" -> "b";',
    "}",
  ]);
});

test("mermaid takes no job's name for its own syntax", () => {
  expect(
    mermaidGraph(graphOf({ _a_: "", end: "_a_" }, { _a_: { done: 2 }, end: { done: 1 } })),
  ).toEqual([
    "flowchart TD",
    '  j0("#95;a#95;<br>2 done"):::done',
    '  j1("end<br>done"):::done',
    "  j0 --> j1",
    "  classDef done fill:#dff7e5,stroke:#2da44e,color:#1f2328",
  ]);
});

describe("svg", () => {
  test("is well formed, with a box for each job in its state's colour and a line for each need", () => {
    const svg = svgGraph(graphOf(diamond, counts)).join("\n");
    expect(XMLValidator.validate(svg)).toBe(true);
    expect(
      [...svg.matchAll(/data-job="(\w+)".*?stroke="(#\w+)"/g)].map((found) => found.slice(1)),
    ).toEqual([
      ["index", "#2da44e"],
      ["align", "#d1242f"],
      ["qc", "#0b84d8"],
      ["summary", "#d08a00"],
    ]);
    expect(svg.match(/^<path /gm)).toHaveLength(4);
  });

  test("a chain too deep for dagre is laid out all the same", () => {
    const chain = range(10_000).map((job) => (job === 0 ? [] : [job - 1]));
    const { centres, width } = layOut(chain, Array(10_000).fill(80), 50, 1000);
    expect(
      centres.filter(({ x }, job) => x - 80 <= (centres[job - 1]?.x ?? -80) || x > width),
    ).toEqual([]);
  });
});
