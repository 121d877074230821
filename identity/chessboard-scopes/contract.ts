import { z } from 'zod';
import { int64, type EventOf } from '../../index.ts';
import { optionalGuid } from '../model/guid.ts';

/** The fields that we read of it. An unreadable one counts as not set: a bad `Version` must not keep grants alive. */
export const ProjectUpsertedKafkaEvent = z.object({
  Id: optionalGuid.catch(null),
  Status: z.union([z.string().trim().toLowerCase(), z.number()]),
  DeveloperId: optionalGuid.catch(null),
  Version: int64.nullish().catch(null),
});

export type ProjectEvent = EventOf<typeof ProjectUpsertedKafkaEvent>;

export const isArchived = ({ payload }: ProjectEvent) => payload.Status === 'archived';
export const hasKnownStatus = ({ payload }: ProjectEvent) =>
  ['draft', 'published', 'hidden', 'archived'].includes(String(payload.Status));
