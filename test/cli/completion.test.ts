import { spawnSync } from "node:child_process";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project } from "./project.js";

/** Keys, and the words that they become. */
const CASES = [
  ["flow resu\t", "resubmit"],
  ["flow submit --dr\t", "submit|--dry-run"],
  ["flow submit --scheduler sl\t", "submit|--scheduler|slurm"],
  ["flow graph --format=me\t", "graph|--format=mermaid"],
  ["flow status my\t", "status|my flow.yaml"],
  ["flow logs my\\ flow.yaml al\t", "logs|my flow.yaml|align"],
  ["flow shell my\\ flow.yaml al\t", "shell|my flow.yaml|align"],
  ["flow why al\t", "why|align"],
  ["flow why out/a\t", "why|out/all.tsv"],
  ["flow logs out/a\t", "logs|out/all.tsv"],
  ["flow submit --from out/a\t", "submit|--from|out/all.tsv"],
  ["flow submit --until me\t", "submit|--until|merge"],
  ["flow submit --only sa\tS\t", "submit|--only|sample=S1"],
  ["flow submit --only sample=\t", "submit|--only|sample=S1"],
  ["flow submit --vars mou\t --only sample=M\t", "submit|--vars|mouse.yaml|--only|sample=M1"],
];

const SHELLS = {
  bash: ["bash --norc -i", 'eval "$(flow completion bash)"'],
  zsh: [
    "zsh -f -i",
    'bindkey -e; autoload -U compinit; compinit -u -D; eval "$(flow completion zsh)"',
  ],
};

test.for(Object.entries(SHELLS))(
  "Tab completes in a real %s",
  async ([shell, [command, setup]], { skip }) => {
    skip(
      spawnSync(shell, ["--version"]).error !== undefined && !process.env.CI,
      `${shell} is not installed`,
    );
    const { options, read } = project({
      "my flow.yaml": `vars: { sample: [S1, "S2; echo"] }
jobs:
  align: { each: sample, run: echo }
  merge: { run: echo }
`,
      "mouse.yaml": "sample: [M1]\n",
      "my notes.txt": "",
      "out/all.tsv": "",
    });
    // Ctrl-A goes to the start of the completed line, where "note" keeps it from running.
    const keys = CASES.map(([typed]) => `${typed}\x01note `);
    const input = [
      setup,
      'note() { local IFS="|"; shift; echo "$*" >> typed; }',
      ...keys,
      "exit",
      "",
    ].join("\n");
    await execa("script", ["-qec", command!, "/dev/null"], { ...options, stdin: "pipe", input });
    expect(read("typed").trimEnd().split("\n")).toEqual(CASES.map(([, words]) => words));
  },
);
