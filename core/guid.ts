/** Any Guid in either letter case, RFC 4122 or not. */
export const GUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
