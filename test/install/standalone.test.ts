// Builds the standalone archive, and uses it as an ordinary user who has no Node.
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { machine, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { version } from "../../package.json";
import { copyWorkingTree, env, root, run, scheduler } from "./rig.js";

const name = `flow-${version}-linux-${machine()}`;
const base = realpathSync(mkdtempSync(join(tmpdir(), "flow-standalone-")));
const home = join(base, "home");
const installed = join(home, "my software", name);
const runtime = join(installed, "libexec/node");
const asUser =
  process.getuid() === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];
let userEnv: Record<string, string>;

/** Runs a bash script as the user, in the user's home, with `$installed` set. */
async function bash(script) {
  const [command, ...args] = [...asUser, "bash", "-euc", `installed=$1; ${script}`, "-", installed];
  const options = { cwd: home, env: userEnv, extendEnv: false, stdin: "ignore" };
  return (await execa(command, args, options)).stdout;
}

/** A folder that holds Node is replaced by one with links to its other programs. */
function pathWithoutNode() {
  const folders = env.PATH.split(":").map((folder, index) => {
    if (!existsSync(join(folder, "node"))) return folder;
    const links = join(base, `path-${index}`);
    mkdirSync(links);
    for (const program of readdirSync(folder)) {
      if (/^(node|nodejs|npm|npx|flow)$/.test(program)) continue;
      symlinkSync(join(folder, program), join(links, program));
    }
    return links;
  });
  return folders.join(":");
}

beforeAll(async () => {
  const clone = join(base, "clone");
  await copyWorkingTree(clone);
  symlinkSync(realpathSync(join(root, "node_modules")), join(clone, "node_modules"));
  // A builder's private umask must not keep other users out of a site-wide install.
  const built = await run(clone, "bash", "-c", "umask 077; npm run -s standalone");
  expect(built.stdout).toBe(`${name}.tar.gz`);
  mkdirSync(home);
  renameSync(join(clone, built.stdout), join(home, built.stdout));
  rmSync(clone, { recursive: true });

  chmodSync(base, 0o755);
  if (asUser.length > 0) await run(base, "chown", "-R", "nobody:", home);
  userEnv = { HOME: home, PATH: pathWithoutNode(), SLURM_CONF: env.SLURM_CONF, LANG: "C.UTF-8" };
  await bash(`mkdir "my software" bin
    tar -xpzf ${name}.tar.gz -C "my software"
    ln -s "../my software/${name}/bin/flow" bin/flow`);
}, 300_000);

afterAll(() => rmSync(base, { recursive: true, maxRetries: 5 }));

test(`with no Node on the PATH, a pipeline and its follow-up job run on ${scheduler}`, async () => {
  writeFileSync(
    join(home, "pipeline.yaml"),
    `
    vars:
      part: { glob: "parts/*", after: split }
    jobs:
      split:
        run: mkdir parts; touch parts/a parts/b; env > environment.txt
      count:
        each: part
        run: greet "$part" > "$part.txt"
      join:
        needs: count
        run: cat parts/*.txt > all.part; mv all.part all.txt
    `,
  );
  // The user's modules have put unusable libraries first, and have exported a function.
  await bash(`mkdir old-libraries; touch old-libraries/{libstdc++.so.6,libuv.so.1,libnode.so.115}
    if command -v node npm; then exit 1; fi
    greet() { echo "Hello, $1"; }
    export -f greet
    export LD_LIBRARY_PATH=~/old-libraries
    bin/flow submit pipeline.yaml --scheduler ${scheduler}`);

  // `flow wait` would do the work of a follow-up job that failed, so the test waits for a file.
  const read = (file) => readFileSync(join(home, file), "utf8");
  await expect
    .poll(() => read("all.txt"), { timeout: 240_000, interval: 250 })
    .toBe("Hello, parts/a\nHello, parts/b\n");
  const status = JSON.parse(await bash("bin/flow wait pipeline.yaml --json"));
  expect([status.scheduler, status.counts]).toEqual([scheduler, { done: 4 }]);
  expect(await bash("grep -rh 'follow-up\\.js' .flow/pipeline/steps")).toContain(
    `${runtime}/bin/node`,
  );

  const taskEnv = read("environment.txt").split("\n");
  expect(taskEnv).toContain(`LD_LIBRARY_PATH=${home}/old-libraries`);
  expect(taskEnv).toContain(`PATH=${userEnv.PATH}`);
  expect(taskEnv.filter((line) => line.includes(name))).toEqual([]);
});

test("bin/flow does not run BASH_ENV, and passes on its arguments and exit status", async () => {
  const output = await bash(`echo 'echo sourced' > startup.sh
    BASH_ENV=~/startup.sh "$installed/bin/flow" --version
    cd "$installed/bin"
    ./flow validate "no such *.yaml" 2>&1 || echo "status $?"`);
  expect(output).toMatch(new RegExp(`^${version}\n.*no such \\*\\.yaml[^]*\nstatus 2$`));
});

test("flow init points editors at a schema that the archive has", async () => {
  const firstLine = await bash("bin/flow init starter.yaml >&2; head -n 1 starter.yaml");
  const schema = fileURLToPath(firstLine.split("$schema=")[1]);
  expect(schema.startsWith(installed)).toBe(true);
  expect(JSON.parse(readFileSync(schema, "utf8")).properties).toHaveProperty("jobs");
});

test("the binaries need only glibc 2.17 from the system", async () => {
  const files = readdirSync(join(runtime, "lib")).map((file) => join(runtime, "lib", file));
  const { stdout } = await execa("objdump", ["-p", join(runtime, "bin/node"), ...files]);
  const minors = [...stdout.matchAll(/ GLIBC_2\.(\d+)/g)].map((match) => Number(match[1]));
  expect(minors.length).toBeGreaterThan(files.length);
  expect(Math.max(...minors)).toBeLessThanOrEqual(17);

  const loaded = (await bash('ldd "$installed/libexec/node/bin/node"')).split("\n");
  const fromSystem = loaded.filter((line) => !line.includes(runtime));
  const glibc = /linux-vdso|ld-linux|lib(c|m|dl|rt|pthread)\.so/;
  expect(fromSystem.filter((line) => !glibc.test(line))).toEqual([]);
});

test("every user can read the files, and none holds a path from the build", async () => {
  expect(await bash('find "$installed" ! -perm -o=r -o -perm /go=w')).toBe("");
  expect(await bash('grep -rlF /flow-standalone- "$installed" || (($? == 1))')).toBe("");
});

test("Node and each of its libraries come with their licences", () => {
  const text = readFileSync(join(installed, "share/licenses/node-runtime.txt"), "utf8");
  const notices = new Map(
    text
      .split(/^==== (?=\S+ \S+, build)/m)
      .slice(1)
      .map((notice) => [notice.split(" ")[0], notice]),
  );
  expect([...notices.keys()].sort().join(" ")).toBe(
    "icu libgcc libstdcxx libuv libzlib nodejs openssl",
  );
  expect(notices.get("nodejs")).toContain("Copyright Node.js contributors");
  expect(notices.get("libstdcxx")).toContain("GCC RUNTIME LIBRARY EXCEPTION");
  expect(notices.get("libstdcxx")).toContain("GNU GENERAL PUBLIC LICENSE");
});

test("the module file adds flow and its manual page, also through a link", async () => {
  const output = await bash(`mkdir -p modules/flow
    ln -s "$installed/share/modulefiles/flow/${version}" modules/flow/
    export MODULEPATH=~/modules MANPATH=/usr/share/man
    eval "$(modulecmd bash load flow)"
    command -v flow node || true
    man -w flow
    eval "$(modulecmd bash unload flow)"
    echo "$PATH $MANPATH"`);
  expect(output.split("\n")).toEqual([
    `${installed}/bin/flow`,
    `${installed}/share/man/man1/flow.1`,
    `${userEnv.PATH} /usr/share/man`,
  ]);
});

test("the manual page has each command's flags and examples, as its help does", async () => {
  const page = await bash("PATH=$installed/bin:$PATH MANWIDTH=200 man --warnings=w flow 2>&1");
  expect(page).not.toContain("warning");
  const commands = (await bash("bin/flow __complete -- '' | tail -n +2 | cut -f 1")).split("\n");
  expect(commands).toContain("submit");
  const sections = page.split(/^ {3}(?=flow )/m);
  for (const command of commands.filter((command) => command !== "help")) {
    const section = sections.find((text) => text.startsWith(`flow ${command}\n`));
    const [options, examples] = (await bash(`bin/flow ${command} --help`)).split(/^Examples?:\n/m);
    const flags = options.match(/(?<=^ {2}(-\w, )?)--[\w-]+/gm).filter((flag) => flag !== "--help");
    for (const text of [...flags, ...examples.trim().split(/\s*\n\s*/)]) {
      expect(section).toContain(text);
    }
  }
  expect(page).toMatch(/^ +130 +Ctrl-C$/m);
});

test("bash and zsh find the completions", async () => {
  const inBash = await bash(`source "$installed/share/bash-completion/completions/flow"
    COMP_LINE='flow resu' COMP_POINT=9
    _flow bin/flow resu || true
    echo "\${COMPREPLY[@]}"`);
  expect(inBash).toBe("resubmit");
  const inZsh = await bash(`zsh -fc 'fpath+=("$1"); autoload -U compinit; compinit -u -D
    echo $_comps[flow]' - "$installed/share/zsh/site-functions"`);
  expect(inZsh).toBe("_flow");
});
