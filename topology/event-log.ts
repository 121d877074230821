import { GUID } from '../core/guid.ts';
import type { Logger } from '../core/logger.ts';
import { maskText } from '../core/mask.ts';
import type { BatchReport } from './report.ts';

/** One line for each outcome of a committed batch. */
export function logOutcomes(logger: Logger, { topology, pipeline, results }: BatchReport): void {
  if (!logger.isLevelEnabled('warn')) return;
  const log = logger.child({ topology, topic: pipeline });
  const debugging = log.isLevelEnabled('debug');
  for (const { record, metadata, key, version, storedVersion, outcome, code, reason, warnings, details } of results) {
    const { partition, offset } = record;
    const EventId = metadata?.messageId?.slice(0, 256);
    if (debugging) log.debug({ partition, offset, EventId }, 'consumed');
    const line = {
      partition,
      offset,
      outcome,
      EventId,
      // Another topology's key may be a phone or an e-mail.
      ExternalId: key === null || GUID.test(key) ? key : maskText(key.slice(0, 256)),
      Version: loggable(version),
      ReplicaVersion: loggable(storedVersion),
    };
    if (code === undefined && warnings.length === 0) log.info(details ? { ...line, ...details } : line, outcome);
    else log.warn({ ...line, ...details, code, reason, warnings: warnings.length > 0 ? warnings : undefined }, outcome);
  }
}

/** pino writes a bigint only after `JSON.stringify` has thrown on it, which is ten times slower. */
function loggable(version: bigint | null | undefined): bigint | number | null | undefined {
  return typeof version === 'bigint' && version <= Number.MAX_SAFE_INTEGER ? Number(version) : version;
}
