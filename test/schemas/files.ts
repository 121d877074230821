import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { PUBLISHED_EVENTS } from '../../identity/model/published-events.ts';
import { builtInTopologies } from '../../identity/topologies.ts';
import { topology } from '../../index.ts';
import { settingsSchema } from '../../topology/config/schema.ts';
import { checkout } from '../services/host.ts';

export const schemaFolder = join(checkout, 'schemas');
export const readSchema = (file: string) => JSON.parse(readFileSync(join(schemaFolder, file), 'utf8'));

/** By file name. The input side of an object is open to fields that are added later. */
export function eventSchemas(): Record<string, any> {
  return Object.fromEntries(
    Object.entries(PUBLISHED_EVENTS).map(([title, contract]) => [
      `${title}.v1.schema.json`,
      z.toJSONSchema(contract.meta({ title }), { io: 'input' }),
    ]),
  );
}

/** A topology from a module has the common keys, and perhaps options that this file cannot know. */
export function configSchema() {
  const own = topology({ name: 'own', group: 'own', deadLetterTopic: 'own', pipelines: [] });
  const schema: any = z.toJSONSchema(settingsSchema([...builtInTopologies, own]), { io: 'input' });
  const { topologies } = schema.properties;
  topologies.additionalProperties = { ...topologies.properties.own, additionalProperties: true };
  delete topologies.properties.own;
  return schema;
}

/** The places where `after` differs from `before` by more than new fields and new wording. */
export function breakingChanges(before, after, path = ''): string[] {
  if (!after) return [`${path} is gone`];
  const keywords = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keywords].flatMap((keyword) => {
    const [was, is] = [before[keyword], after[keyword]];
    if (keyword === 'description' || isDeepStrictEqual(was, is)) return [];
    if (was && is && keyword === 'items') return breakingChanges(was, is, `${path}[]`);
    if (was && is && (keyword === 'properties' || (keyword === 'anyOf' && was.length === is.length)))
      return Object.keys(was).flatMap((name) => breakingChanges(was[name], is[name], `${path}/${name}`));
    if (keyword !== 'required') return [`${path} changes its ${keyword}`];
    return Object.keys(before.properties)
      .filter((name) => after.properties?.[name] && (was ?? []).includes(name) !== (is ?? []).includes(name))
      .map((name) => `${path}/${name} changes whether it is required`);
  });
}
