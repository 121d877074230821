import { z } from 'zod';
import { ANY_GUID, canonicalGuid } from '../../core/guid.ts';

/** Any Guid, RFC 4122 or not, also without dashes or in braces. It comes out in lower case, with dashes. */
export const guid = z
  .string()
  .regex(ANY_GUID, 'Invalid GUID')
  .overwrite((text) => (text.length === 36 ? text.toLowerCase() : (canonicalGuid(text) ?? text)));
