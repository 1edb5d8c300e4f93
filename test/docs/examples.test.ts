// The examples in the README and the docs are run as a reader would run them.
//
//   ```yaml with `jobs:`   is validated, on every page
//   ```LANG file=NAME      is saved under that name
//   ```console             its `$ ` lines are run, on the pages in RUN; what follows each is its output
//   ```sh                  its `flow` lines are run, on those pages
//   ```LANG no-run         needs a cluster or real data, and is not run
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { buildProgram } from "../../src/cli/program.js";
import { load } from "../../src/index.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { project, ROOT } from "../cli/project.js";
import { blocksOf, commandsOf, textOf } from "./blocks.js";

/** Whether the output shown must match too. The README's comes from a cluster. */
const RUN = { "README.md": false, "docs/tutorial.md": true, "docs/library.md": true };

const pages = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true }).map((name) => `docs/${name}`),
].filter((page) => page.endsWith(".md") && existsSync(join(ROOT, page)));

const pipelines = pages.flatMap((page) =>
  blocksOf(page)
    .filter(({ language, text }) => language === "yaml" && /^jobs:/m.test(text))
    .map((block) => ({ page, ...block })),
);

test.each(pipelines)("the pipeline at $page:$line is valid", async ({ page, text }) => {
  const supplied = Object.fromEntries(
    blocksOf(page).flatMap((block) => (block.file ? [[block.file, block.text]] : [])),
  );
  const file = join(project({ ...supplied, "example.yaml": text }).folder, "example.yaml");
  const { pipeline, problems } = await loadPipeline(file);
  expect(problems).toEqual([]);
  // Tasks can be expanded only where the page gives the data.
  const lacksData = pipeline!.sources.some((source) => {
    if ("after" in source && source.after) return false;
    return (
      source.kind === "glob" || ("file" in source && !(source.file.literals.join("") in supplied))
    );
  });
  if (lacksData || pipeline!.jobs.some(({ conda }) => conda)) return;
  const { warnings } = await load(file);
  expect(warnings.filter(({ message }) => !message.startsWith("the input "))).toEqual([]);
});

test.each(Object.entries(RUN).filter(([page]) => pages.includes(page)))(
  "the commands of %s work",
  { timeout: 180_000 },
  async (page, exact) => {
    const { write, bash } = project();
    expect(blocksOf(page).flatMap(commandsOf)).not.toEqual([]);
    for (const block of blocksOf(page)) {
      if (block.file && block.runs) write(block.file, block.text);
      for (const { command, output } of commandsOf(block)) {
        const { exitCode, stdout, stderr } = await bash(command);
        expect(exitCode, `${command}\n${stdout}${stderr}`).toBe(0);
        if (exact && output !== undefined) expect(stdout, command).toBe(output);
      }
    }
  },
);

test("docs/commands.md has every command and option", () => {
  const text = textOf("docs/commands.md");
  const commands = buildProgram("", () => {}).commands.filter(
    (command) => command.name() !== "__complete",
  );
  const missing = commands.flatMap((command) => {
    const section = text.split(/^## /m).find((part) => part.startsWith(`flow ${command.name()}\n`));
    if (section === undefined) return [command.name()];
    const own = command.options.filter((option) => option.helpGroupHeading !== "Which run:");
    return own
      .filter(({ long, short }) => !section.includes(long!) && !section.includes(`[${short} `))
      .map(({ long }) => `${command.name()} ${long}`);
  });
  expect(missing).toEqual([]);
});

test("links between the pages lead to a page and a heading that exist", () => {
  const anchorsOf = (page) =>
    [...textOf(page).matchAll(/^#+ (.*)/gm)].map(
      ([, title]) =>
        `#${title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-")}`,
    );
  const broken = [...pages, "CONTRIBUTING.md"].flatMap((page) =>
    [...textOf(page).matchAll(/\]\((?!\w+:)([\w./-]*)(#[\w-]*)?\)/g)].flatMap(
      ([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        const exists = existsSync(join(ROOT, target));
        return exists && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page} ${link}`;
      },
    ),
  );
  expect(broken).toEqual([]);
});
