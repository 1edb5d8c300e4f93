import type { Pipeline, Template, VarSource } from "../pipeline/model.js";
import { didYouMean } from "../pipeline/place.js";
import { InputError } from "../system/errors.js";

/**
 * The pipeline with `--set` values in place of its own. They are text: no `${name}` in them is
 * replaced.
 */
export async function applySet(pipeline: Pipeline, set: Record<string, string>): Promise<Pipeline> {
  const names = pipeline.sources.map((source) => source.name);
  for (const name of Object.keys(set)) {
    if (!names.includes(name))
      throw new InputError(`--set ${name}: "vars" has no such entry${didYouMean(name, names)}`);
  }
  const sources: VarSource[] = [];
  for (const source of pipeline.sources) {
    sources.push(
      Object.hasOwn(set, source.name) ? await override(source, set[source.name]!) : source,
    );
  }
  return { ...pipeline, sources };
}

async function override(source: VarSource, text: string): Promise<VarSource> {
  const literal = (value: string): Template => ({ at: source.at, literals: [value], names: [] });
  if (text.includes("\0"))
    throw new InputError(`--set ${source.name}: a value cannot hold a NUL character`);
  switch (source.kind) {
    case "value":
      return { ...source, value: literal(text) };
    case "required":
      return { at: source.at, name: source.name, kind: "value", value: literal(text) };
    case "list": {
      // An empty argument is more often an unset shell variable than a wish for no tasks.
      if (text === "" && source.values.length > 0) {
        const hint = `For a list with no values, write "${source.name}: []" in a vars file.`;
        throw new InputError(`--set ${source.name}: the list is empty`, hint);
      }
      const { parseRecord } = await import("./sheets/sheet.js");
      return { ...source, values: (await parseRecord(text)).map(literal) };
    }
    case "sheet":
    case "lines":
      return { ...source, file: literal(text) };
    case "glob":
      return { ...source, pattern: literal(text) };
    case "random":
      return { ...source, count: literal(text) };
    case "range": {
      const ends = /^(-?[\d.]+?)\.\.(-?[\d.]+)$/.exec(text);
      if (!ends)
        throw new InputError(`--set ${source.name}: a range is written like 1..100, not "${text}"`);
      return { ...source, from: literal(ends[1]!), to: literal(ends[2]!) };
    }
    case "table":
      throw new InputError(
        `--set ${source.name}: a table written in place cannot be set`,
        "Move it to a sheet.",
      );
    case "blocks":
      throw new InputError(
        `--set ${source.name}: blocks cannot be set`,
        "Put their total or size in a variable, and set that.",
      );
  }
}
