/** Text for a terminal. */
import ms from 'ms';

type Cell = string | number | bigint | boolean | Date | null | undefined;

/** Its headings are the names of its rows' fields. With a title it is indented, and says so if it is empty. */
export interface TextTable {
  readonly title?: string;
  readonly rows: readonly Readonly<Record<string, Cell>>[];
}

/** What a command prints: `json` with `--json`, and otherwise the lines and tables of `text`. */
export interface Answer<Json = unknown> {
  readonly json: Json;
  readonly text: readonly (string | TextTable)[];
}

/** Shows control characters and direction overrides as escapes, so that users' text cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function linesOf(text: Answer['text']): string[] {
  return text.flatMap((part) => {
    if (typeof part === 'string') return printable(part);
    const { title, rows } = part;
    const lines = rows[0] ? tableLines(Object.keys(rows[0]), rows.map(Object.values<Cell>)) : [];
    if (title === undefined) return lines;
    return [`${printable(title)}:${rows[0] ? '' : ' none'}`, ...lines.map((line) => `  ${line}`), ''];
  });
}

/** The lines of a table under its headings. Columns of numbers are aligned right. */
export function tableLines(headings: readonly string[], rows: readonly (readonly Cell[])[]): string[] {
  const texts = [headings, ...rows.map((row) => row.map(cellText))];
  const columns = headings.map((_, column) => ({
    width: texts.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[column] === 'number' || typeof row[column] === 'bigint'),
  }));
  return texts.map((row) =>
    columns
      .map(({ width, numeric }, column) =>
        numeric ? (row[column] ?? '').padStart(width) : (row[column] ?? '').padEnd(width),
      )
      .join('  ')
      .trimEnd(),
  );
}

function cellText(cell: Cell): string {
  return cell instanceof Date ? cell.toISOString() : printable(String(cell ?? ''));
}

export function age(seconds: number): string {
  return ms(Math.max(1, Math.round(seconds)) * 1000);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
