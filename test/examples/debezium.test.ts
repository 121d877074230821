import { readFileSync } from 'node:fs';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test.each(['replica.ts', 'config.yaml'])('the manual quotes %s whole', (file) => {
  expect(read('docs/formats.md')).toContain(`\n${read(`examples/debezium/${file}`)}\`\`\`\n`);
});
