// An .xlsx file is a zip of XML parts (ECMA-376). This reads the parts that its worksheets share.
import { posix } from "node:path";
import { unzipSync } from "fflate";
import { Parser } from "htmlparser2";
import { parseRange } from "../../pipeline/sheet-layout.js";
import type { InputError } from "../../system/errors.js";
import { type ExcelTable, LIMIT_MB, sheetError } from "./grid.js";

export interface Workbook {
  worksheets: { name: string; part: string; hidden: boolean }[];
  strings: string[];
  /** The number format of each cell style, or the number of a built-in format. */
  formats: (string | number)[];
  datesFrom1904: boolean;
  read(part: string, visitor: Visitor): void;
  /** The Excel tables of the worksheet that is in this part. */
  tablesOf(part: string): ExcelTable[];
}

interface Link {
  kind: string;
  part: string;
}

type Attributes = Record<string, string | undefined>;

/** Names come without their namespace prefix. `close` gets the text since the last tag opened. */
export interface Visitor {
  open?(name: string, attributes: Attributes): void;
  close?(name: string, text: string): void;
}

/** Throws InputError. */
export function openWorkbook(bytes: Uint8Array, file: string): Workbook {
  let unpacked = 0;
  const unpack = (part: string): Uint8Array | undefined => {
    const filter = ({ name, originalSize }: { name: string; originalSize: number }): boolean => {
      // The names of parts ignore case.
      if (name.toLowerCase() !== part.toLowerCase()) return false;
      unpacked += originalSize;
      return unpacked <= LIMIT_MB * 2 ** 20;
    };
    try {
      return Object.values(unzipSync(bytes, { filter }))[0];
    } catch (error) {
      throw sheetError(
        file,
        undefined,
        `is a damaged .xlsx file: ${(error as Error).message}`,
        "save or copy it again",
      );
    }
  };
  const read = (part: string, visitor: Visitor, isOptional = false): void => {
    const xml = unpack(part);
    if (unpacked > LIMIT_MB * 2 ** 20)
      throw sheetError(file, undefined, `unpacks to more than the limit of ${LIMIT_MB} MB`);
    if (!xml && !isOptional) throw notAWorkbook(file);
    visit(new TextDecoder().decode(xml), visitor);
  };

  /** The parts that a part refers to, by their ids. */
  const linksOf = (part: string, isOptional: boolean): Map<string | undefined, Link> => {
    const folder = posix.dirname(part);
    const links = new Map<string | undefined, Link>();
    const open = (_: string, { Id, Type, Target }: Attributes): void => {
      if (!Type || !Target) return;
      links.set(Id, {
        kind: posix.basename(Type),
        part: posix.resolve("/", folder, Target).slice(1),
      });
    };
    read(posix.join(folder, "_rels", `${posix.basename(part)}.rels`), { open }, isOptional);
    return links;
  };
  const tablesOf = (worksheet: string): ExcelTable[] => {
    const tables: ExcelTable[] = [];
    for (const { kind, part } of linksOf(worksheet, true).values())
      if (kind === "table") read(part, tableReader(tables), true);
    return tables;
  };

  const roots = [...linksOf("", true).values()];
  const main = roots.find(({ kind }) => kind === "officeDocument")?.part ?? "xl/workbook.xml";
  const links = linksOf(main, false);
  const workbook: Workbook = {
    worksheets: [],
    strings: [],
    formats: [],
    datesFrom1904: false,
    read,
    tablesOf,
  };
  read(main, {
    open(name, attributes) {
      if (name === "workbookPr")
        workbook.datesFrom1904 ||= /^(1|true)$/.test(attributes.date1904 ?? "");
      const link = links.get(Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1]);
      if (name !== "sheet" || link?.kind !== "worksheet") return;
      const hidden = /hidden/i.test(attributes.state ?? "");
      workbook.worksheets.push({ name: attributes.name ?? "", part: link.part, hidden });
    },
  });
  // A Word or PowerPoint file is a zip of the same kind.
  if (workbook.worksheets.length === 0) throw notAWorkbook(file);
  for (const { kind, part } of links.values()) {
    if (kind === "sharedStrings") read(part, stringReader(workbook.strings));
    if (kind === "styles") read(part, formatReader(workbook.formats));
  }
  return workbook;
}

function notAWorkbook(file: string): InputError {
  const message = "is a zip file, but not an .xlsx workbook";
  return sheetError(file, undefined, message, "save it as .xlsx or as CSV");
}

function visit(xml: string, visitor: Visitor): void {
  let text = "";
  // Japanese text carries its reading in <rPh>, which is not shown.
  let inReading = false;
  const local = (tag: string): string => tag.slice(tag.indexOf(":") + 1);
  const onopentag = (tag: string, attributes: Attributes): void => {
    text = "";
    inReading ||= local(tag) === "rPh";
    if (!inReading) visitor.open?.(local(tag), attributes);
  };
  const onclosetag = (tag: string): void => {
    if (!inReading) visitor.close?.(local(tag), text);
    inReading &&= local(tag) !== "rPh";
  };
  const ontext = (more: string): void => {
    text += more;
  };
  new Parser({ onopentag, onclosetag, ontext }, { xmlMode: true }).end(xml);
}

function tableReader(tables: ExcelTable[]): Visitor {
  return {
    open(tag, { displayName, name, ref, headerRowCount, totalsRowCount }) {
      const range = tag === "table" ? parseRange(ref ?? "") : undefined;
      if (!range) return;
      range.bottom -= Number(totalsRowCount ?? 0);
      tables.push({ name: displayName ?? name ?? "", range, hasHeader: headerRowCount !== "0" });
    },
  };
}

function stringReader(strings: string[]): Visitor {
  let runs = "";
  return {
    close(name, text) {
      if (name === "t") runs += text;
      if (name !== "si") return;
      strings.push(runs);
      runs = "";
    },
  };
}

function formatReader(formats: Workbook["formats"]): Visitor {
  const custom = new Map<string | undefined, string | undefined>();
  let inCellStyles = false;
  return {
    open(name, { numFmtId, formatCode }) {
      if (name === "numFmt") custom.set(numFmtId, formatCode);
      if (name === "xf" && inCellStyles)
        formats.push(custom.get(numFmtId) ?? Number(numFmtId ?? 0));
      inCellStyles ||= name === "cellXfs";
    },
    close(name) {
      inCellStyles &&= name !== "cellXfs";
    },
  };
}
