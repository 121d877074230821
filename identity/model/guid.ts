import { z } from 'zod';
import { guid as anyGuid } from '../../index.ts';

const NIL = '00000000-0000-0000-0000-000000000000';

/** Absent, null, empty and all-zero mean "not set", which is null. */
export const optionalGuid = anyGuid
  .or(z.literal(''))
  .nullish()
  .transform((given) => (!given || given === NIL ? null : given));

export const guid = anyGuid.refine((given) => given !== NIL);
