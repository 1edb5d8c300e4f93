// Finds the peers, which are the other workflow tools that flow is compared with.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

export interface Peer {
  program: string;
  /** The name and version, as the table shows them. */
  title: string;
}

/** Uses the program that the user named, or installs the newest from PyPI into `folder`. */
export async function findPeer(
  name: "gwf" | "Snakemake",
  folder: string,
  given: string | undefined,
): Promise<Peer> {
  const program = given ?? join(folder, "bin", name.toLowerCase());
  if (!given && !existsSync(program)) {
    if (!existsSync(join(folder, "bin/pip"))) await execa("python3", ["-m", "venv", folder]);
    // gwf 1 imports pkg_resources, which setuptools has since dropped.
    await execa(join(folder, "bin/pip"), [
      "install",
      "--quiet",
      name.toLowerCase(),
      "setuptools<81",
    ]);
  }
  const { stdout } = await execa(program, ["--version"]);
  return { program, title: `${name} ${/\d\S*/.exec(stdout)?.[0]}` };
}

/** HyperQueue's package is a library, so the program is a Python that has it. */
export async function findHyperQueue(folder: string): Promise<Peer> {
  const program = join(folder, "bin/python");
  if (!existsSync(join(folder, "bin/pip"))) await execa("python3", ["-m", "venv", folder]);
  await execa(join(folder, "bin/pip"), ["install", "--quiet", "hyperqueue"]);
  const printVersion = "from importlib.metadata import version; print(version('hyperqueue'))";
  return { program, title: `HyperQueue ${(await execa(program, ["-c", printVersion])).stdout}` };
}
