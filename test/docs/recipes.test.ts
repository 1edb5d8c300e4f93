// Each section of docs/recipes.md is followed in an empty folder of its own.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../cli/project.js";
import { blocksOf, commandsOf } from "./blocks.js";

const blocks = blocksOf("docs/recipes.md");
const sections = new Set(blocks.map(({ section }) => section));

/** Writes a section's files. `follow` runs its commands, which must print what the page shows. */
function recipe(name: string) {
  const own = blocks.filter(({ section }) => section === name);
  const files = own.flatMap(({ file, text }) => (file ? [[file, text]] : []));
  const folder = project(Object.fromEntries(files));
  async function follow(): Promise<void> {
    expect(own.flatMap(commandsOf)).not.toEqual([]);
    for (const { command, output } of own.flatMap(commandsOf)) {
      const { exitCode, stdout, stderr } = await folder.bash(command);
      expect(exitCode, `${command}\n${stdout}${stderr}`).toBe(0);
      expect(stderr, command).not.toContain("warning");
      if (output !== undefined) expect(stdout, command).toBe(output);
    }
  }
  async function attempts(): Promise<Record<string, string>> {
    const { tasks } = await folder.json("status");
    return Object.fromEntries(tasks.map(({ id, state, attempt }) => [id, `${state} ${attempt}`]));
  }
  return { ...folder, home: folder.options.env.HOME, follow, attempts };
}

const CHECKED_BELOW = ["Cron", "A loop until converged", "Mail"];

test.each([...sections].filter((name) => !CHECKED_BELOW.includes(name!)))("%s", (name) =>
  recipe(name!).follow(),
);

test("Cron", async () => {
  const { attempts, bash, flow, home, options, read } = recipe("Cron");
  const { PATH, FLOW_SITE } = options.env;
  writeFileSync(join(home, ".profile"), `export PATH='${PATH}' FLOW_SITE='${FLOW_SITE}'\n`);
  async function tick(): Promise<number> {
    // This is the environment that cron gives, and the line without its five fields of time.
    const line = 'env -i HOME="$HOME" PATH=/usr/bin:/bin sh -c "$(cut -d " " -f 6- crontab)"';
    const { exitCode } = await bash(line);
    await flow("wait");
    return exitCode;
  }
  expect(await tick()).toBe(2);
  expect(read("cron.log")).toContain("nothing matches incoming/*.gz");

  await bash("mkdir incoming; echo a | gzip > incoming/a.gz; echo damaged > incoming/b.gz");
  expect(await tick()).toBe(0);
  await bash("echo c | gzip > incoming/c.gz");
  expect(await tick()).toBe(0);
  const others = { "unpack[a]": "done 1", "unpack[c]": "done 1" };
  expect(await attempts()).toEqual({ ...others, "unpack[b]": "failed 1" });

  await bash("echo b | gzip > incoming/b.gz");
  expect(await tick()).toBe(0);
  expect(await attempts()).toEqual({ ...others, "unpack[b]": "done 2" });
  expect(read("unpacked/b")).toBe("b\n");
});

test("A loop until converged", async () => {
  const { attempts, follow } = recipe("A loop until converged");
  await follow();
  expect(Object.values(await attempts())).toEqual([...Array(6).fill("done 1"), "done 2"]);
});

test("Mail", async () => {
  const { follow, home } = recipe("Mail");
  const sent = join(home, "sent");
  // This double of mail notes what it is given, and sends nothing.
  const double = `#!/bin/sh\n{ printf '%s|' "$@"; cat; } >> '${sent}'\n`;
  writeFileSync(join(home, "bin/mail"), double, { mode: 0o755 });
  await follow();
  expect(readFileSync(sent, "utf8").match(/^-s\|.*\|/gm)).toEqual([
    "-s|nightly: done|me@example.org|",
  ]);
  expect(readFileSync(sent, "utf8")).toContain("work: 1 done");
});
