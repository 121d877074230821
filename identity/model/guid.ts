import { z } from 'zod';

const NIL = '00000000-0000-0000-0000-000000000000';
const GUID_OR_EMPTY = /^(?:[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12})?$/i;

/** Any Guid, RFC 4122 or not, in lower case. Absent, null, empty and all-zero mean "not set", which is null. */
export const optionalGuid = z
  .string()
  .regex(GUID_OR_EMPTY)
  .nullish()
  .transform((guid) => (!guid || guid === NIL ? null : guid.toLowerCase()));

export const guid = z
  .guid()
  .toLowerCase()
  .refine((value) => value !== NIL);
