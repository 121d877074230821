const ISO_TIME = /^(\d{4})-(\d\d)-(\d\d)[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?$/i;

/** An ISO 8601 time, in UTC if it names no zone. Nothing for an unreadable one, or for .NET's default in year 1. */
export function readEventTime(text: string): Date | undefined {
  const [, year, month, day, zone] = ISO_TIME.exec(text) ?? [];
  if (!year || Number(year) <= 1) return undefined;
  // Date would read 30 February as a day in March.
  if (Number(day) > 28 && Number(day) > new Date(Date.UTC(Number(year), Number(month), 0)).getUTCDate())
    return undefined;
  const time = new Date(zone ? text : `${text}Z`);
  return time.getUTCFullYear() <= 9999 ? time : undefined;
}
