// A folder with a pipeline in it, and the built command to run there, always on this machine.
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const FLOW = join(ROOT, "dist/flow.js");

export function project(files: Record<string, string> = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "flow-cli-")));
  const folder = join(home, "work");
  for (const name of ["work", "bin", "node_modules"]) mkdirSync(join(home, name));
  writeFileSync(join(home, "site.yaml"), "scheduler: local\n");
  writeFileSync(join(home, "bin/flow"), `#!/bin/sh\nexec "${process.execPath}" "${FLOW}" "$@"\n`, {
    mode: 0o755,
  });
  symlinkSync(ROOT, join(home, "node_modules/flow-submit"));
  const env = {
    PATH: `${home}/bin:${process.env.PATH}`,
    HOME: home,
    FLOW_SITE: join(home, "site.yaml"),
    TERM: "xterm",
    LANG: "C.UTF-8",
  };
  const options = {
    cwd: folder,
    env,
    extendEnv: false,
    reject: false,
    stdin: "ignore",
    stripFinalNewline: false,
  } as const;

  function write(name: string, text: string) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }

  async function outcome(running) {
    const { exitCode, stdout, stderr } = await running;
    return {
      exitCode,
      stdout: stdout.replaceAll(folder, "$PWD") as string,
      stderr: stderr.replaceAll(folder, "$PWD") as string,
    };
  }

  for (const [name, text] of Object.entries(files)) write(name, text);
  onTestFinished(async () => {
    // A failed test may leave tasks running.
    await execa(
      "sh",
      [
        "-c",
        'for run in .flow/*/; do [ -d "$run" ] && flow cancel --name "$(basename "$run")"; done',
      ],
      options,
    );
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });

  const start = (...words: string[]) => execa(process.execPath, [FLOW, ...words], options);
  return {
    folder,
    options,
    write,
    start,
    read: (name: string) => readFileSync(join(folder, name), "utf8"),
    flow: (...words: string[]) => outcome(start(...words)),
    json: async (...words: string[]) =>
      JSON.parse((await outcome(start(...words, "--json"))).stdout),
    bash: (line: string) => outcome(execa("bash", ["-c", line], options)),
    /** What a terminal gets from this line. */
    onTerminal: async (line: string) =>
      (await outcome(execa("script", ["-qec", line, "/dev/null"], options))).stdout.replaceAll(
        "\r\n",
        "\n",
      ),
  };
}

/** Resolves once a running command has printed this. */
export function printed(stream, text: string): Promise<void> {
  let seen = "";
  return new Promise((resolve) =>
    stream.on("data", (data) => {
      seen += data;
      if (seen.includes(text)) resolve();
    }),
  );
}
