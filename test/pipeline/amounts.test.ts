import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, formatMemory, setResource } from "../../src/pipeline/amounts.js";
import { didYouMean } from "../../src/pipeline/diagnostics.js";
import { namesIn, parseVarText } from "../../src/pipeline/references.js";

function parse(key, text) {
  const resources = {};
  return setResource(resources, key, text) ?? Object.values(resources)[0];
}

test.each([
  ["memory", "512M", 512],
  ["memory", "1.5G", 1536],
  ["memory", "16gb", 16_384],
  ["memory", "16 GiB", 16_384],
  ["memory", "1K", 1],
  ["memory", "16", 'memory "16" needs a unit, such as 16M or 16G'],
  ["memory", "0G", 'memory must be more than "0G"'],
  ["memory", "1,5G", 'memory must be an amount such as 512M, 1.5G or 16GB, not "1,5G"'],
  ["time", "90s", 90],
  ["time", "1h30m", 5400],
  ["time", "1 hour 30 min", 5400],
  ["time", "1.1h", 3960],
  ["time", "100:00:00", 360_000],
  ["time", "2-00:00:01", 172_801],
  ["time", "1:30", 'time "1:30" is read differently by each scheduler; write 1h30m or 1m30s'],
  ["time", "1h30", 'time must be a time such as 90s, 1h30m, 2d, 1:30:00 or 2-00:00:00, not "1h30"'],
  ["time", "5ms", 'time must be a time such as 90s, 1h30m, 2d, 1:30:00 or 2-00:00:00, not "5ms"'],
  ["time", "0s", 'time must be more than "0s"'],
  ["time", "99999d", 'time "99999d" is more than a scheduler can take'],
  ["cpus", "08", 8],
  ["cpus", "0", 'cpus must be a whole number above 0, not "0"'],
  ["priority", "-5", -5],
  ["gpus", "0", { count: 0 }],
  ["gpus", "1g.5gb:2", { count: 2, type: "1g.5gb" }],
  ["queue", "--hold", 'queue must be a name, not "--hold"'],
])("%s: %s gives %j", (key, text, expected) => {
  expect(parse(key, text)).toEqual(expected);
});

test("amounts are shown as users write them, and read back exactly", () => {
  expect([512, 1100, 1536, 16_384, 2 ** 20].map(formatMemory)).toEqual([
    "512M",
    "1100M",
    "1.5G",
    "16G",
    "1T",
  ]);
  expect([0, 45, 5400, 172_800].map(formatDuration)).toEqual(["0s", "45s", "1h30m", "2d"]);
  const property = fc.property(fc.integer({ min: 1, max: 2 ** 24 }), (amount) => {
    expect([parse("memory", formatMemory(amount)), parse("time", formatDuration(amount))]).toEqual([
      amount,
      amount,
    ]);
  });
  fc.assert(property, { seed: 1 });
});

test("in a template only ${name} and $$ mean anything", () => {
  expect(parseVarText("^a$ $${b} $$${c}${d_1}$x", 7)).toEqual({
    at: 7,
    literals: ["^a$ ${b} $", "", "$x"],
    names: ["c", "d_1"],
  });
});

test("a script names the variables that follow a dollar sign", () => {
  expect(namesIn('$a "${b:-$c}" ${#all_d[@]} $a.$e_1 $HOME $fG $(h) $1')).toEqual([
    "a",
    "b",
    "c",
    "all_d",
    "e_1",
  ]);
});

test("a suggestion is made only when it is close", () => {
  const suggest = (word) => didYouMean(word, ["run", "align", "at-least", "b"]);
  expect(["rnu", "ALIGN", "at_least", "merge", "c"].map(suggest)).toEqual([
    '; did you mean "run"?',
    '; did you mean "align"?',
    '; did you mean "at-least"?',
    "",
    "",
  ]);
});
