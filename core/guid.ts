/** Any Guid in either letter case, RFC 4122 or not. */
export const GUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** A Guid in lower case with dashes, from that form or .NET's `N` and `B`. Undefined for any other text. */
export function canonicalGuid(text: string): string | undefined {
  const dashed = text
    .replace(/^\{(.{36})\}$/, '$1')
    .replace(/^(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})$/, '$1-$2-$3-$4-$5');
  return GUID.test(dashed) ? dashed.toLowerCase() : undefined;
}
