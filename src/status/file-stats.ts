export { Disk as FileStats } from "../files/disk.js";
