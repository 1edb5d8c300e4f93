// Finds the site file that applies, and gives its settings or the defaults.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../system/process.js";
import { existsNow } from "../system/shared-files.js";
import type { Site } from "./model.js";

/**
 * The settings of the site file that applies, or the defaults where there is none. Throws
 * InputError.
 */
export async function loadSite(
  given: string | undefined,
  workdir: string,
  env: Environment,
): Promise<Site> {
  const site = stockSite();
  const home = env.HOME || homedir();
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  const usual = [
    join(workdir, "flow.site.yaml"),
    join(config, "flow", "site.yaml"),
    "/etc/flow/site.yaml",
  ];
  const file = given ?? (env.FLOW_SITE || usual.find((path) => existsNow(path)));
  if (file === undefined) return site;
  const { readSiteFile } = await import("./site-file.js");
  return readSiteFile(file, { ...site, file: resolve(file) }, home);
}

export function stockSite(): Site {
  return {
    resources: {},
    maxCalls: 4,
    recordWaitSeconds: 10,
    followUp: { resources: {} },
    sections: {},
  };
}
