import { z } from 'zod';
import type { TopicFormat } from '../../codec/read-settings.ts';
import { UsageError } from '../../core/errors.ts';

const connector = z.strictObject({
  'decimal.handling.mode': z.enum(['precise', 'string']).optional(),
  'time.precision.mode': z.enum(['adaptive', 'adaptive_time_microseconds', 'connect']).optional(),
  'binary.handling.mode': z.enum(['bytes', 'base64', 'hex']).optional(),
  'replace.null.with.default': z.literal(false).optional(),
});

export interface MirrorOptions extends TopicFormat {
  /** `name` or `schema.name`. It must have a primary key. */
  readonly table: string;
  /** By field, the column that takes it, where their names differ. */
  readonly columns?: Readonly<Record<string, string>>;
  /** Fields that are not stored. */
  readonly ignore?: readonly string[];
  /** Debezium's settings, where its records do not show them. The columns must then have the source's scale and precision. */
  readonly connector?: z.output<typeof connector>;
  /** Topics of this topology whose older records are handled first. */
  readonly after?: readonly string[];
}

const options = z.strictObject({
  table: z.string().min(1),
  columns: z.record(z.string(), z.string()).optional(),
  ignore: z.array(z.string()).optional(),
  connector: connector.optional(),
  // The pipeline checks these.
  ...Object.fromEntries(['metadata', 'format', 'keyFormat', 'after'].map((name) => [name, z.unknown().optional()])),
});

export function checkOptions(topic: string, given: MirrorOptions): void {
  const [issue] = options.safeParse(given).error?.issues ?? [];
  if (issue)
    throw new UsageError(`The mirror of ${topic} has a wrong ${issue.path.join('.') || 'option'}: ${issue.message}.`);
}
