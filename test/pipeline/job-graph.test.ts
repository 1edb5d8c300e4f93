import { expect, test } from "vitest";
import { JobGraph } from "../../src/pipeline/job-graph.js";

const graphOf = (entries) =>
  new JobGraph(entries.map(([name, needs]) => ({ name, needs: needs.map((job) => ({ job })) })));

test("a graph gives its order, relatives and depths, whatever the jobs are called", () => {
  const graph = graphOf([
    ["last", ["__proto__", "7", "7"]],
    ["__proto__", ["constructor"]],
    ["constructor", []],
    ["7", []],
  ]);
  expect(graph.order.map(({ name }) => name)).toEqual(["constructor", "__proto__", "7", "last"]);
  expect(graph.parents("last")).toEqual(["__proto__", "7"]);
  expect(graph.children("7")).toEqual(["last"]);
  expect([...graph.withAncestors(["__proto__"])]).toEqual(["__proto__", "constructor"]);
  expect([...graph.withDescendants(["constructor"])]).toEqual(["constructor", "__proto__", "last"]);
  expect(graph.order.map(({ name }) => graph.depth(name))).toEqual([0, 1, 0, 2]);
  expect(graph.has("toString")).toBe(false);

  graph.addNeed(graph.job("constructor"), { job: "7" });
  expect(graph.depth("last")).toBe(3);
  expect(graph.withDescendants(["7"]).size).toBe(4);
});

test("a long chain does not overflow the stack", () => {
  const length = 20_000;
  const graph = graphOf(
    Array.from({ length }, (_, n) => [`j${n}`, n ? [`j${n - 1}`] : []]).reverse(),
  );
  expect(graph.depth(`j${length - 1}`)).toBe(length - 1);
  expect(graph.withAncestors([`j${length - 1}`]).size).toBe(length);
  expect(graph.withDescendants(["j0"]).size).toBe(length);
});
