// The recipes of docs/running.md, with the real programs.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, expect } from "vitest";
import { conform, generic, on, type Project, repository, states } from "./rig/index.js";
import { disown, drained, lacks, shell } from "./rig/machine.js";

/** The first YAML example under a heading of the page. */
function recipe(heading: string): string {
  const page = readFileSync(join(repository, "docs/running.md"), "utf8");
  return page.split(`## ${heading}\n`)[1]!.split("```yaml\n")[1]!.split("```")[0]!;
}

const modulesInit = "/usr/share/modules/init/bash";

conform(
  "setup loads a module, with the function that the login shell exported",
  { unless: !existsSync(modulesInit) && lacks("modulecmd") },
  async (p) => {
    for (const version of ["1.0", "2.0"]) {
      p.write(`modules/aligner/${version}`, `#%Module\nprepend-path PATH ${p.path(version)}\n`);
      p.write(`${version}/aligner`, `#!/bin/sh\necho aligner ${version}\n`);
      await shell(p, "chmod", "+x", `${version}/aligner`);
    }
    p.pipeline(
      `${recipe("Environment Modules")}  typo: { setup: module load alinger, run: work }\n`,
    );
    // As a user who logs in, loads another version by hand, and submits.
    const login = `source ${modulesInit}; module use "$PWD/modules"; module load aligner/1.0; exec "$@"`;
    p.command = ["bash", "-c", login, "-", ...p.command];
    expect(states(await p.run())).toEqual({ align: "done", typo: "failed: exit" });
    expect([p.read("version.txt"), p.trace.started]).toEqual(["aligner 2.0\n", []]);
  },
);

let environment: Promise<string> | undefined;

/** Made once: micromambas that run together break each other's cache. */
async function makeEnvironment(): Promise<string> {
  const folder = join(mkdtempSync(join(tmpdir(), "flow-conda-")), "env");
  await execa("micromamba", ["create", "-y", "-q", "-p", folder, "-c", "conda-forge", "tree"]);
  return folder;
}

afterAll(async () => {
  if (environment) rmSync(dirname(await environment), { recursive: true });
});

generic("setup activates a micromamba environment", { unless: lacks("micromamba") }, async (p) => {
  environment ??= makeEnvironment();
  cpSync(await environment, p.path("env"), { recursive: true, verbatimSymlinks: true });
  // Many packages' activation scripts read variables that are not set.
  p.write(
    "env/etc/conda/activate.d/careless.sh",
    'echo "$CONDA_PREFIX$NEVER_SET" > activated.txt\n',
  );
  p.pipeline(
    recipe("An environment of your own").replace(
      "tree --version",
      "command -v tree > which.txt; tree --version",
    ),
  );
  expect(states(await p.run())).toEqual({ list: "done" });
  expect([p.read("activated.txt"), p.read("which.txt")]).toEqual([
    `${p.path("env")}\n`,
    `${p.path("env/bin/tree")}\n`,
  ]);
  expect(p.read("version.txt")).toMatch(/^tree v\d/);
});

/** An image of this machine's bash and little else. It is a folder, since mounting a .sif file needs /dev/fuse. */
async function buildImage(p: Project, name: string): Promise<void> {
  for (const folder of ["tmp", "var/tmp", "proc", "sys", "dev"])
    mkdirSync(p.path(`${name}/${folder}`), { recursive: true });
  const programs = ["/bin/bash", "/bin/sh", "/bin/cat", "/bin/sleep"];
  const libraries = (await execa("ldd", programs)).stdout.match(/\/\S+(?= \(0x)/g)!;
  for (const file of new Set([...programs, ...libraries])) {
    mkdirSync(dirname(p.path(name + file)), { recursive: true });
    cpSync(file, p.path(name + file), { dereference: true });
  }
  for (const file of ["passwd", "group"]) p.write(`${name}/etc/${file}`, "");
  p.write(`${name}/etc/os-release`, "NAME=Inside\n");
}

const withApptainer = { unless: lacks("apptainer"), needs: ["another user" as const] };

conform(
  "container runs setup and script in the image, with the work directory and the values",
  withApptainer,
  async (p) => {
    p.dir = join(p.root, 'my "work", 50%: a');
    const value = 'a,b  "c" $(echo run) `echo run`\nd';
    p.write("values.csv", `value\n"${value.replaceAll('"', '""')}"\n`);
    await buildImage(p, "tools.sif");
    p.pipeline(`${recipe("Containers").replace("vars:\n", "vars:\n  values: { sheet: values.csv }\n")}
  values:
    needs: inspect
    container: tools.sif
    env: { OWN: "\${value}" }
    setup: source /etc/os-release
    run: printf '%s\\0' "$NAME" "$value" "$OWN" "\${all_sample[*]}" "$FLOW_TASK" "$PWD" "$(cat "$FLOW_UPSTREAM")" > values.got
  fails: { container: tools.sif, run: exit 7 }
  slow: { container: tools.sif, resources: { time: 3s }, run: sleep 600 }
  absent: { container: absent.sif, run: "true" }
`);
    await disown(p);
    const status = await p.run();
    expect(states(status)).toMatchObject({
      values: "done",
      slow: "failed: timeout",
      absent: "failed: exit",
    });
    expect(status.tasks.find(({ id }) => id === "fails")!.exitCode).toBe(7);
    expect(p.read("S2.txt")).toBe("NAME=Inside\n");
    const upstream = "id\tstate\tsample\ninspect[S1]\tdone\tS1\ninspect[S2]\tdone\tS2";
    expect(p.read("values.got").split("\0")).toEqual([
      "Inside",
      value,
      value,
      "S1 S2",
      "values",
      p.dir,
      upstream,
      "",
    ]);
    await drained(p);
  },
);

on(
  "local",
  "a container has the job's TMPDIR and values under APPTAINER_CLEANENV",
  withApptainer,
  async (p) => {
    await buildImage(p, "tools.sif");
    // The project is under /tmp, which Apptainer would otherwise mount by itself.
    const folder = join(p.root, "job-tmp");
    mkdirSync(folder);
    Object.assign(p.env, { TMPDIR: folder, APPTAINER_CLEANENV: "1", APPTAINER_NO_MOUNT: "tmp" });
    p.pipeline(`
    vars: { sample: [S1] }
    jobs:
      a:
        each: sample
        container: tools.sif
        env: { OWN: own }
        run: echo "$sample $OWN $FLOW_TASK" >"$TMPDIR/seen"
  `);
    await disown(p);
    expect(states(await p.run())).toEqual({ "a[S1]": "done" });
    expect(readFileSync(join(folder, "seen"), "utf8")).toBe("S1 own a[S1]\n");
  },
);

on(
  "local",
  "a container has its share of a pack's GPUs, and heeds #!, warn and grace",
  withApptainer,
  async (p) => {
    await buildImage(p, "tools.sif");
    p.site({ local: { cpus: 4 } });
    Object.assign(p.env, { APPTAINER_CLEANENV: "1", CUDA_VISIBLE_DEVICES: "4,6" });
    // The wrapper is held until the program is ready for its signal, however slow the start is.
    p.stub(
      "apptainer",
      `case $FLOW_JOB in warned | stopped) kill -STOP "\${__flow_execution%.*}" ;; esac
       PATH=\${PATH#*:} exec apptainer "$@"`,
    );
    p.write(
      "save.sh",
      `trap 'sleep 1; cat /etc/os-release >"$FLOW_JOB.txt"; exit 0' "$1"
       kill -CONT "\${__flow_execution%.*}"; while :; do sleep 0.1 || :; done`,
    );
    p.pipeline(`
    vars: { i: [1, 2] }
    defaults: { container: tools.sif }
    jobs:
      shared:
        each: i
        pack: { parallel: 2 }
        resources: { gpus: 1 }
        run: echo "$CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS" >"share.$i"
      other: { run: "#!/bin/cat\\nits own text" , pass: ^its own text$ }
      warned:
        resources: { time: 2m }
        warn: { before: 119s, exit-0: done }
        run: trap 'test -s warned.txt' EXIT; bash save.sh USR1 | cat
      stopped: { resources: { time: 1s }, grace: 1m, run: 'bash save.sh TERM; echo >went-on' }
  `);
    await disown(p);
    expect(states(await p.run())).toMatchObject({
      other: "done",
      warned: "done",
      stopped: "failed: timeout",
    });
    expect(["share.1", "share.2", "warned.txt", "stopped.txt"].map((file) => p.read(file))).toEqual(
      ["4 1\n", "6 1\n", "NAME=Inside\n", "NAME=Inside\n"],
    );
    expect(p.has("went-on")).toBe(false);
  },
);
