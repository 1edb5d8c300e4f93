// What called code is taken to do with the paths that it spells out.
import { expect, test } from "vitest";
import { parseScript } from "../../src/pipeline/script.js";
import { mentionsIn } from "../../src/tasks/mentions.js";

/** The uses of `a.txt`, less `unknown` if there is any other. */
function usesIn(code) {
  const uses = mentionsIn(code).flatMap(({ path, use }) => (path === "a.txt" ? use : []));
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
