import { stringify } from '../codec/json.ts';

type Cell = string | number | bigint | boolean | Date | null | undefined;

/** Shows control characters and direction overrides as escapes, so that users' text cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function printLines(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  printLines(stringify(value));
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
