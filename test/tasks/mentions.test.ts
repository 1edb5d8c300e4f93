// What called code is taken to do with the paths that it spells out.
import { expect, test } from "vitest";
import { parseScript } from "../../src/pipeline/script.js";
import { globsAmong, mentionsIn } from "../../src/tasks/mentions.js";

/** The uses of a file, less `unknown` if there is any other. */
function usesIn(code, file = "a.txt") {
  const uses = mentionsIn(code).flatMap(({ path, use }) => (path === file ? use : []));
  const known = uses.filter((use) => use !== "unknown");
  return [...new Set(known.length > 0 ? known : uses)].join();
}

test.each([
  ['json.load(open("a.txt"))', "read"],
  ['Path("a.txt").read_text()', "read"],
  ['CONFIG = "a.txt"\nwith open(CONFIG) as f: out.write(f.read())', "read"],
  ['table = pd.read_csv("a.txt")\ntable.to_csv(name)', "read"],
  ['p.add_argument("--config", default="a.txt")\njson.dump(config, f)', "unknown"],
  ['shutil.copy("a.txt", folder)', "unknown"],
  ['open(os.path.join(folder, "a.txt"), "w")', "unknown"],
  ['" ".join(["cat", "a.txt"])', "unknown"],
  ['outcomes = "a.txt"', "unknown"],
  ['def parse(path):\n  open(path)\ndef put(path):\n  open(path, "w")\nparse("a.txt")', "unknown"],
  ['def put(data, path):\n  open(path, "w")\nput("a.txt", name)', "unknown"],
  ['def put(data, path):\n  open(path, "w")\nput({1: 2, 3: 4}, "a.txt")', "written"],
  ['put <- function(x, path) {\n  saveRDS(x, path)\n}\nput(path = "a.txt")', "written"],
  ['ROOT = Path(__file__).parent\n(ROOT / "a.txt").write_text(x)', "written"],
  ['open(os.path.join(os.path.dirname(__file__), "a.txt"), "w")', "written"],
  ['open("a.txt", "w")', "written"],
  ['open("a.txt", mode="ab")', "written"],
  ['Path("a.txt").open("w")', "written"],
  ['Path("a.txt").write_text(x)', "written"],
  ['torch.save(model.state_dict(), "a.txt")', "written"],
  ['name = "a.txt"\nfig.savefig(name)', "written"],
  ['RESULTS <- "a.txt"\nwrite.table(x, file = RESULTS)', "written"],
  ['p.add_argument("--model", default="a.txt")\ntorch.save(m, args.model)', "written"],
  ['p.add_argument("--out", default="a.txt")', "written"],
  ['train(output_file="a.txt")', "written"],
  ['os.replace(draft, "a.txt")', "written"],
  ['if os.path.isfile("a.txt"): pass', "optional"],
  ['if not Path("a.txt").exists(): fail()', "tested"],
  ['stopifnot(file.exists("a.txt"))', "guard"],
  ['if s == "B" and os.path.exists("a.txt"):\n  print(s)\n  sys.exit(1)', "guard"],
  ['if os.path.exists("a.txt"): sys.exit(0)', "optional"],
  ['# open("a.txt")', ""],
])("in %j, the file is %s", (text, uses) => {
  expect(usesIn({ text })).toBe(uses);
});

test.each([
  ['DATA = "data"\nopen(os.path.join(DATA, "a.txt"))', "read"],
  ['DATA = Path("data")\r\n(DATA / "a.txt").read_text()', "read"],
  ['DATA = "data"\n(Path(DATA) / "a.txt").write_text(x)', "written"],
  ['TOP = "."\nDATA = os.path.join(TOP, "data")\nopen(DATA + "/a.txt")', "read"],
  ['DATA = "data"\nopen(f"{DATA}/a.txt")', "read"],
  ['os.chdir("data")\nopen("a.txt")', "read"],
  ['n <- 1; dir <- "data"; read.csv(file.path(dir, "a.txt"))', "read"],
  ['dir <- "data/"\nwrite.csv(x, paste0(dir, "a.txt"))', "written"],
  ['dir <- "data"\nread.csv(glue("{dir}/a.txt"))', "read"],
  ['read.csv(paste("data", "a.txt", sep = "/"))', "read"],
  ['setwd("data"); read.csv("a.txt")', "read"],
  ['read.csv("a.txt"); setwd("data")', ""],
  ['dir <- "data"\nif (length(args)) dir <- args[1]\nread.csv(file.path(dir, "a.txt"))', ""],
  ['DATA = "data" + name\nopen(os.path.join(DATA, "a.txt"))', ""],
  ['DATA = "data"\nprint(DATA, "a.txt")', ""],
])("in %j, a file in a folder is %s", (text, uses) => {
  expect(usesIn({ text }, "data/a.txt")).toBe(uses);
});

test.each([
  ['IN=a.txt; cat "$IN"', "read"],
  ["tool a.txt", "unknown"],
  ["cp a.txt b.txt", "unknown"],
  ["cp b.txt a.txt", "written"],
  ["tool -o a.txt", "written"],
  ['table=a.txt; tool > "$table"', "written"],
  ['OUT=a.txt; tool "$OUT"', "written"],
  ["[ -f a.txt ] && tool", "optional"],
  ["[ -f a.txt ] || exit 1", "guard"],
  ['cp x "$1/a.txt"', ""],
])("in the shell script %j, the file is %s", (text, uses) => {
  expect(usesIn({ text, script: parseScript(text) })).toBe(uses);
});

test.each([
  ['list.files("data", full.names = TRUE)', "data/*"],
  ['list.files("data", "\\\\.txt$")', "data/*.txt"],
  ['list.files(path = "data/", full.names = TRUE,\n  pattern = "*_n.txt")', "data/*_n.txt*"],
  ['folder <- "data"\ndir(folder, pattern = "^S", recursive = TRUE)', "data/**/S*"],
  ['list.files("data", pattern = "\\\\.(csv|tsv)$")', "data/*"],
  ['list.files("data", pattern = "csv$", ignore.case = TRUE)', "data/*"],
  ['list.files("data", pattern = paste0("^", sample))', ""],
  ['list.files("data", sample)', ""],
  ['list.files(folder, pattern = "data")', ""],
  ['dir.create("data")', ""],
  ['for name in sorted(os.listdir("../data")):\n  print(name)', "../data/*"],
  ['[name for name in os.listdir("data") if name.endswith(".txt")]', "data/*.txt"],
  ['for n in os.listdir("data"):\n  if not n.endswith(".txt"):\n    continue', "data/*.txt"],
  ['for n in os.listdir("data"):\n  if n.endswith(".md"):\n    continue', "data/*"],
  ['[name for name in os.listdir("data") if name.startswith(sample)]', ""],
  ['[name for name in os.listdir("data") if sample in name]', ""],
  ['DATA = Path("data")\nlist(DATA.iterdir())', "data/*"],
  ['os.walk("data")', "data/**/*"],
])("the listing %j is the pattern %j", (text, pattern) => {
  expect(globsAmong(mentionsIn({ text }).map(({ path }) => path)).join()).toBe(pattern);
});

test("constants that double each other give no endless path", () => {
  const lines = Array.from({ length: 40 }, (_, n) => `D${n + 1} = f"{D${n}}{D${n}}"`);
  const paths = mentionsIn({ text: ['D0 = "ab"', ...lines].join("\n") }).map(({ path }) => path);
  expect(paths).toContain("abab");
});
