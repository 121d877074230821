import { GUID } from '../core/guid.ts';
import type { Logger } from '../core/logger.ts';
import { maskText } from '../core/mask.ts';
import type { Config } from './config/config.ts';
import type { BatchReport } from './report.ts';

/** One line for each outcome of a committed batch. */
export function logOutcomes(logger: Logger, config: Config, { topology, pipeline, results }: BatchReport): void {
  if (!logger.isLevelEnabled('warn')) return;
  const log = logger.child({ topology, topic: pipeline });
  const renamed = config.topologies.find(({ name }) => name === topology)?.declaration.logFields;
  const names = { messageId: 'messageId', key: 'key', version: 'version', storedVersion: 'storedVersion', ...renamed };
  const debugging = log.isLevelEnabled('debug');
  const logsAll = log.isLevelEnabled('info');
  for (const { record, metadata, key, version, storedVersion, outcome, code, reason, warnings, details } of results) {
    const isUsual = code === undefined && warnings.length === 0;
    if (isUsual && !logsAll) continue;
    const { partition, offset } = record;
    const messageId = metadata?.messageId?.slice(0, 256);
    if (debugging) log.debug({ partition, offset, [names.messageId]: messageId }, 'consumed');
    const line = {
      partition,
      offset,
      outcome,
      [names.messageId]: messageId,
      // A key may be a phone or an e-mail.
      [names.key]: key === null || GUID.test(key) ? key : maskText(key.slice(0, 256)),
      [names.version]: loggable(version),
      [names.storedVersion]: loggable(storedVersion),
    };
    if (isUsual) log.info(details ? { ...line, ...details } : line, outcome);
    else log.warn({ ...line, ...details, code, reason, warnings: warnings.length > 0 ? warnings : undefined }, outcome);
  }
}

/** pino writes a bigint only after `JSON.stringify` has thrown on it, which is ten times slower. */
function loggable(version: bigint | null | undefined): bigint | number | null | undefined {
  return typeof version === 'bigint' && version <= Number.MAX_SAFE_INTEGER ? Number(version) : version;
}
