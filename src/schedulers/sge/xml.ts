import { type Client, noAnswer } from "../shared/client.js";
import { GRID_ENGINE } from "./client.js";

/**
 * An element's children by name. Grid Engine's versions nest the same data differently, so it is
 * searched for.
 */
export interface XmlNode {
  [name: string]: string | XmlNode | (string | XmlNode)[] | undefined;
}

/** Runs `qstat -xml`, and throws unless the whole document came. */
export async function qstatXml(
  client: Client,
  args: string[],
  timeoutSeconds?: number,
): Promise<XmlNode> {
  const [output, { XMLParser }] = await Promise.all([
    client(["qstat", "-xml", ...args], timeoutSeconds),
    import("fast-xml-parser"),
  ]);
  // The parser accepts a document that was cut short, which would pass for jobs having ended. The
  // root's end tag is the only one that is not indented.
  if (
    output.status !== 0 ||
    !/\n<\/(job_info|detailed_job_info|unknown_jobs)>\s*$/.test(output.stdout)
  ) {
    throw noAnswer(GRID_ENGINE, output);
  }
  return new XMLParser({ parseTagValue: false, ignoreAttributes: (name) => name !== "name" }).parse(
    output.stdout,
  );
}

/** The outermost elements, at or below `node`, that have a child or attribute of this name. */
export function having(node: XmlNode[string], child: string): XmlNode[] {
  if (typeof node !== "object") return [];
  if (Array.isArray(node)) return node.flatMap((item) => having(item, child));
  return child in node ? [node] : Object.values(node).flatMap((item) => having(item, child));
}

export function text(node: XmlNode | undefined, child: string): string {
  const value = node?.[child];
  return typeof value === "string" ? value : "";
}

/** The entries of a list such as `<CE_name>h_rt</CE_name><CE_stringval>100</CE_stringval>`. */
export function pairs(node: XmlNode[string], key: string, value: string): Map<string, string> {
  return new Map(having(node, key).map((entry) => [text(entry, key), text(entry, value)]));
}
