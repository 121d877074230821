import { z } from 'zod';
import { int64, type EventOf } from '../../index.ts';
import { optionalGuid } from '../model/guid.ts';

/** The fields that we read of it. */
export const ProjectUpsertedKafkaEvent = z.object({
  Id: optionalGuid,
  Status: z.union([z.string().trim().toLowerCase(), z.number()]),
  DeveloperId: optionalGuid,
  Version: int64.nullish(),
});

export type ProjectEvent = EventOf<typeof ProjectUpsertedKafkaEvent>;

export const isArchived = ({ payload }: ProjectEvent) => payload.Status === 'archived';
export const hasKnownStatus = ({ payload }: ProjectEvent) =>
  ['draft', 'published', 'hidden', 'archived'].includes(String(payload.Status));
