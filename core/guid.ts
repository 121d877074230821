const DASHED = '[\\da-fA-F]{8}(?:-[\\da-fA-F]{4}){3}-[\\da-fA-F]{12}';

/** Any Guid in either letter case, RFC 4122 or not. */
export const GUID = new RegExp(`^${DASHED}$`);
/** The same, or without dashes, or in braces: .NET's `D`, `N` and `B` formats. */
export const ANY_GUID = new RegExp(`^(?:${DASHED}|[\\da-fA-F]{32}|\\{${DASHED}\\})$`);

/** A Guid of any format, in lower case with dashes. Undefined for any other text. */
export function canonicalGuid(text: string): string | undefined {
  if (!ANY_GUID.test(text)) return undefined;
  if (text.length === 32) return text.toLowerCase().replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return (text.length === 36 ? text : text.slice(1, -1)).toLowerCase();
}
