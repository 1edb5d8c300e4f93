// Where this copy of flow is installed.
import { fileURLToPath } from "node:url";

/**
 * The folder of the bundled programs. The same relative path reaches it from `src` and from `dist`.
 */
export const distFolder: string = fileURLToPath(new URL("../dist/", import.meta.url));
