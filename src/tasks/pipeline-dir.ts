// `$FLOW_PIPELINE_DIR` and `${pipeline_dir}`: the folder of the file in which something is written.
import { dirname } from "node:path";
import type { Offset, Pipeline } from "../pipeline/model.js";
import { fileAt } from "../pipeline/place.js";

/** The folder of the file that holds an offset. It is absolute, or starts at the work directory. */
export function folderOf(pipeline: Pipeline, at: Offset): string {
  const file = fileAt(pipeline.files, at);
  return file ? dirname(file.path) : (pipeline.folder ?? ".");
}
