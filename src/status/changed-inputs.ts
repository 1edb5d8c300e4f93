export { isWithin } from "../files/disk.js";
export type { FileContext as InputContext } from "../files/manifest.js";
