import { existsSync, globSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { checkout } from './services/host.ts';
import { anchorsOf, proseOf } from './support/markdown.ts';

function resolves(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(checkout, target)) && (!anchor || anchorsOf(target).includes(anchor));
}

test('every link of the docs leads to a file and a heading that exist', () => {
  const links = [...globSync(['*.md', 'docs/**/*.md'], { cwd: checkout })].flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => ({ page, link })),
  );
  expect(links).not.toHaveLength(0);
  expect(links.filter(({ page, link }) => !resolves(page, link))).toEqual([]);
});
