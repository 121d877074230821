import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from '../services/host.ts';

/** A page of the checkout without its code blocks. */
export function proseOf(page: string): string {
  return readFileSync(join(checkout, page), 'utf8').replace(/```.*?```/gs, '');
}

/** The anchors that GitHub gives to a page's headings. */
export function anchorsOf(page: string): string[] {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((text) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}
