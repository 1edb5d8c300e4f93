import { expect, test } from "vitest";
import { bashScriptsOf, commentsIn, fillWord, parseScript } from "../../src/pipeline/script.js";

const written = (text, { at, end }) => text.slice(at, end);
const shown = (word) => fillWord(word, ({ name }) => `<${name}>`) ?? "?";

test.each([
  ['echo "run plot.R" # was old.sh', "command:echo message:run plot.R"],
  ["echo a | xargs cat", "command:echo argument:a command:xargs argument:cat"],
  ["x=$(echo a)", "value:? command:echo argument:a"],
  ['sort <in >"$out".txt 2>&1', "command:sort read:in written:<out>.txt text:1"],
  ["for f in *.{a,b} c; do :; done", "value:*.{a,b} value:c command::"],
  ["cat <<END\n$x y\nEND", "command:cat text:<x> y\n"],
  ["cat <<'END'\n$x\nEND", "command:cat text:$x\n"],
  ["[[ -f a ]] && [ b ]", "test:a command:[ test:b test:]"],
  ["cat ${ref:-a\\ b.fa}", "command:cat argument:<ref> value:a b.fa"],
  [
    "srun sh -c 'cat a'",
    "command:srun argument:sh argument:-c argument:cat a command:cat argument:a",
  ],
])("the words of %j have their roles", (text, expected) => {
  const words = parseScript(text).words.map((word) => `${word.role}:${shown(word)}`);
  expect(words.join(" ")).toBe(expected);
});

test.each([
  ["cd a; cd b && last", "a b"],
  ['cd -P "$dir"/x; last', "<dir>/x"],
  ["(cd a); x=$(cd b); cd c | cat; f() { cd d; }; cd e & last", ""],
  ["cd a; pushd b; popd; last", "a"],
  ["cd a; cd b; cd -; last", "a"],
  ["cd a; cd /b; last", "/b"],
  ["cd; last", "?"],
])("after %j the folders are %j", (text, expected) => {
  expect(parseScript(text).words.at(-1).folders.map(shown).join(" ")).toBe(expected);
});

test.each([
  ["cat $x", { form: "value", allowsEmpty: false }, "$x"],
  ['cat "${x%.bam}"', { form: "value", operator: "%" }, "${x%.bam}"],
  ['cat "${x[@]}"', { form: "all" }, "${x[@]}"],
  ["echo ${#x[*]}", { form: "all", prefix: "#" }, "${#x[*]}"],
  ["cat ${x[i]}", { form: "element", index: "i" }, "${x[i]}"],
  ["cat ${x:-}", { allowsEmpty: true }, "${x:-}"],
  ['[ -n "$x" ]', { allowsEmpty: true }, "$x"],
  ["[[ $x ]]", { allowsEmpty: true }, "$x"],
  ['[[ $x != "" ]]', { allowsEmpty: true }, "$x"],
  ["[[ $x == a ]]", { allowsEmpty: false }, "$x"],
  ["echo $((x + 1))", { form: "arithmetic" }, "x"],
  ["echo $(($x + 1))", { form: "value" }, "$x"],
  ["echo '$y' \\$y $1 `cat $x` # $y", { form: "value" }, "$x"],
  ["((${x[0]} > 1))", { form: "element" }, "${x[0]}"],
  ["echo $((10#$x))", { form: "value" }, "$x"],
  ["cat {$x,b}", { form: "value" }, "$x"],
  ["bash -c 'cat $x'", { form: "value" }, "$x"],
])("%j uses x once", (text, expected, source) => {
  const { uses } = parseScript(text);
  expect(uses).toMatchObject([{ name: "x", ...expected }]);
  expect(written(text, uses[0])).toBe(source);
});

test.each([
  ["a=1 b+=2 c[0]=3 d=(4)", "a b c d"],
  ["for a in 1; do read -r -p no b c; done", "a b c"],
  ["mapfile -t a; read -a b; printf -v c x; getopts no d", "a b c d"],
  ['local a b=1; export no c=1 "d=$no"', "a b c d"],
  ["for ((a = 0; no; )); do let b=1; : ${c:=1}; exec {d}>f; done", "a b c d"],
  ["make no=1 # not=2", ""],
])("%j assigns %j", (text, names) => {
  expect([...parseScript(text).assigned].sort().join(" ")).toBe(names);
});

test("sourced files and comments are listed", () => {
  const text = '# one\n. "$lib/a.sh" x; echo "# no" a#b $# # two\ncat <<E\n# no\nE\nsource b.sh';
  expect(parseScript(text).sourced.map(shown)).toEqual(["<lib>/a.sh", "b.sh"]);
  expect(commentsIn(text).map((span) => written(text, span))).toEqual(["# one", "# two"]);
});

test("a cd in setup holds in run, and another interpreter's script is not read", () => {
  const setup = { at: 0, text: "cd sub" };
  const [, { script }] = bashScriptsOf({ setup, run: { at: 9, text: "make" } });
  expect(script.words[0].folders.map(shown)).toEqual(["sub"]);
  const run = { at: 9, text: "#!/usr/bin/perl\nprint $x", interpreter: "/usr/bin/perl" };
  expect(bashScriptsOf({ setup, run }).map(({ key }) => key)).toEqual(["setup"]);
});

test.each([
  ["an open quote", 'cat a; echo "x'],
  ["deep nesting", `cat a; ${"$(".repeat(600)}`],
])("%s gives an error, and what could be read", (_, text) => {
  const { error, commands } = parseScript(text);
  expect(error).toBeDefined();
  expect(commands[0].name).toBe("cat");
});
