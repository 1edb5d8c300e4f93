import fc from "fast-check";
import { expect, test } from "vitest";
import { ReadyQueue } from "../../../src/schedulers/local/ready-queue.js";

const submission = (token, size, more = {}) => ({
  token,
  job: token,
  size,
  resources: {},
  gates: [],
  ...more,
});

/** A ready queue on a machine, whose elements are named like `a1`. */
function machine(cpus, memoryMb, submissions, gates = [], gpus = undefined) {
  const readyQueue = new ReadyQueue();
  readyQueue.add({ submissions, gates });
  const running = new Map();
  const start = () => {
    const names = [];
    for (
      let one = readyQueue.take({ cpus, memoryMb, gpus });
      one;
      one = readyQueue.take({ cpus, memoryMb, gpus })
    ) {
      names.push(`${one.array.submission.token}${one.element}`);
      running.set(names.at(-1), one);
    }
    return names;
  };
  const end = (name) => {
    readyQueue.end(running.get(name));
    running.delete(name);
    return start();
  };
  return { readyQueue, running, start, end };
}

test("elements fill the cores, and memory counts only where it is asked for", () => {
  const { start, end } = machine(4, 1000, [
    submission("a", 2, { resources: { memoryMb: 600 } }),
    submission("b", 9),
  ]);
  expect(start()).toEqual(["a1", "b1", "b2"]);
  expect(end("a1")).toEqual(["a2", "b3"]);
});

test("an element that waits for GPUs keeps its place for them, and holds no cores", () => {
  const asking = (token, count) => submission(token, 1, { resources: { gpus: { count } } });
  const submissions = [asking("a", 1), asking("b", 8), asking("c", 1), submission("d", 2)];
  const { start, end } = machine(3, 1000, submissions, [], 2);
  expect([start(), end("a1"), end("b1")]).toEqual([["a1", "d1", "d2"], ["b1"], ["c1"]]);
});

test("small elements do not pass a large one that waits for their cores", () => {
  const large = submission("b", 1, { resources: { cpus: 2 } });
  const { start, end } = machine(2, 1000, [submission("a", 1), large, submission("c", 5)]);
  expect(start()).toEqual(["a1"]);
  expect(end("a1")).toEqual(["b1"]);
  expect(end("b1")).toEqual(["c1", "c2"]);
});

test.each([{ cpus: 64 }, { memoryMb: 5000 }])("a request for %o runs alone", (resources) => {
  const { start, end } = machine(4, 1000, [
    submission("a", 1),
    submission("b", 2, { resources }),
    submission("c", 2),
  ]);
  expect(start()).toEqual(["a1"]);
  expect(end("a1")).toEqual(["b1"]);
  expect(end("b1")).toEqual(["b2"]);
  expect(end("b2")).toEqual(["c1", "c2"]);
});

test("a job's limit spans its submissions and steps, and holds up no other job", () => {
  const { readyQueue, start, end } = machine(8, 1000, [submission("a", 1, { job: "x", limit: 2 })]);
  expect(start()).toEqual(["a1"]);
  readyQueue.add({
    submissions: [submission("b", 3, { job: "x", limit: 2 }), submission("c", 1)],
    gates: [],
  });
  expect(start()).toEqual(["b1", "c1"]);
  expect(end("a1")).toEqual(["b2"]);
});

test("a delayed submission waits for its wake and its gates", () => {
  const late = submission("b", 2, { delaySeconds: 5, gates: [[], [0]] });
  const { readyQueue, start, end } = machine(8, 1000, [submission("a", 1), late], [[["a", 1]]]);
  expect(start()).toEqual(["a1"]);
  readyQueue.endDelay("b");
  expect(start()).toEqual(["b1"]);
  expect(end("a1")).toEqual(["b2"]);
});

test("any graph drains, each element once, after its gates and within the machine", () => {
  const shape = fc.record({
    size: fc.integer({ min: 1, max: 4 }),
    cpus: fc.integer({ min: 1, max: 5 }),
    memoryMb: fc.integer({ min: 0, max: 12 }),
    parents: fc.array(fc.nat(), { maxLength: 3 }),
  });
  const story = (shapes, picks) => {
    const all = [];
    const gates = [];
    const submissions = shapes.map(({ size, cpus, memoryMb, parents }, index) => {
      gates.push(all.length > 0 ? parents.map((parent) => all[parent % all.length]) : []);
      for (let element = 1; element <= size; element++) all.push([`s${index}.`, element]);
      return submission(`s${index}.`, size, {
        resources: { cpus, memoryMb },
        gates: Array(size).fill([index]),
      });
    });
    const { readyQueue, running, start, end } = machine(4, 10, submissions, gates);
    const ended = [];
    for (start(); running.size > 0; end(ended.at(-1))) {
      const lanes = [...running.values()].map(({ array }) => array.submission);
      const sum = (key) => lanes.reduce((total, { resources }) => total + resources[key], 0);
      expect(running.size === 1 || (sum("cpus") <= 4 && sum("memoryMb") <= 10)).toBe(true);
      const awaited = lanes.flatMap(({ token }) => gates[Number.parseInt(token.slice(1), 10)]);
      expect(ended).toEqual(expect.arrayContaining(awaited.map((one) => one.join(""))));
      ended.push([...running.keys()][picks.next().value % running.size]);
    }
    expect(ended.sort()).toEqual(all.map((one) => one.join("")).sort());
    expect(readyQueue.isEmpty).toBe(true);
  };
  fc.assert(fc.property(fc.array(shape, { maxLength: 8 }), fc.infiniteStream(fc.nat()), story), {
    seed: 1,
  });
});
