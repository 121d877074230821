// Writes the files in schemas/. Run it as `node test/schemas/generate.ts`.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { breakingChanges, configSchema, eventSchemas, readSchema, schemaFolder } from './files.ts';

const events = eventSchemas();
const broken = Object.entries(events)
  .filter(([file]) => existsSync(join(schemaFolder, file)))
  .flatMap(([file, schema]) => breakingChanges(readSchema(file), schema, file));
if (broken.length > 0) {
  console.error(`A published event may only gain fields; anything else needs a .v2 topic.\n${broken.join('\n')}`);
  process.exit(1);
}
for (const [file, schema] of Object.entries({ ...events, 'config.schema.json': configSchema() }))
  writeFileSync(join(schemaFolder, file), `${JSON.stringify(schema, null, 2)}\n`);
