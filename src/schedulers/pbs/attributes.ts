// Reads the long listings of qstat and pbsnodes. Their JSON is not used: it is invalid if any job's
// environment holds a byte that is not UTF-8, and it turns text such as 007 into a number.

/** A job, queue, server or host. */
export interface PbsObject {
  name: string;
  attributes: Record<string, string | undefined>;
}

/**
 * Each object is a heading and indented lines of `name = value`. qstat folds a long line with a
 * newline and a tab. Jobs must be listed with -w, or a newline in a job's environment would be
 * printed as it is, and would start what looks like another job.
 */
export function parseObjects(text: string): PbsObject[] {
  const objects: PbsObject[] = [];
  for (const line of text.replaceAll("\n\t", "").split("\n")) {
    const [, name, value] = /^ +(\S+) = (.*)$/s.exec(line) ?? [];
    const attributes = objects.at(-1)?.attributes;
    if (name !== undefined && attributes) {
      // A limit is printed once for each user or group that it names.
      attributes[name] = name in attributes ? `${attributes[name]},${value}` : value;
    } else if (/^\S/.test(line)) {
      const heading = line.replace(/^(Job Id|Queue|Server): */, "").trim();
      objects.push({ name: heading, attributes: Object.create(null) });
    }
  }
  return objects;
}

export function parseCount(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") ? Number(text) : undefined;
}

/** Reads `[[HH:]MM:]SS`. */
export function parseSeconds(text: string | undefined): number | undefined {
  if (text === undefined || !/^\d+(:\d+){0,2}$/.test(text)) return undefined;
  return text.split(":").reduce((total, part) => total * 60 + Number(part), 0);
}

/** Reads `4268kb` or `2gb`. Units are binary, and a word (`w`) has 8 bytes. */
export function parseMegabytes(text: string | undefined): number | undefined {
  const [, number, prefix = "", unit] = /^(\d+)([kmgtp])?([bw])?$/i.exec(text ?? "") ?? [];
  if (number === undefined) return undefined;
  const power = ["", "k", "m", "g", "t", "p"].indexOf(prefix.toLowerCase());
  const bytes = Number(number) * 1024 ** power * (unit?.toLowerCase() === "w" ? 8 : 1);
  return bytes / 2 ** 20;
}
