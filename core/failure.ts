import pg from 'pg';
import { isUsageError } from './errors.ts';

/** Wraps whatever a topology's own synchronous code threw, to tell it from a failure of I/O. */
export class HandlerError extends Error {
  constructor(cause: unknown) {
    super('A handler threw', { cause });
  }
}

/** A service that a step needs has failed. No record is blamed: the partition pauses, and the step runs again. */
export class OutageError extends Error {}

/** The batch went by what another transaction has changed since. */
export class RaceError extends Error {}

/** Postgres has not answered in time, not even to say that the statement timed out. */
export class SilenceError extends Error {
  constructor() {
    super('Query read timeout');
  }
}

/**
 * - `race`: another transaction got in the way, and reading again may help.
 * - `data`: some event is at fault, and will fail every time.
 * - `timeout`: the work may be too large.
 * - `outage`: anything else. No event is blamed for what we do not recognise.
 */
export type FailureKind = 'race' | 'data' | 'timeout' | 'outage';

const KIND_BY_SQLSTATE: readonly [RegExp, FailureKind][] = [
  // Serialization failure, deadlock, unique and exclusion violations.
  [/^(40001|40P01|23505|23P01)$/, 'race'],
  // Bad values, broken constraints, a value too large for an index, and a trigger's RAISE.
  [/^(22|23|54000|P0001)/, 'data'],
  // Statement, lock and idle-transaction timeouts.
  [/^(57014|55P03|25P03)$/, 'timeout'],
];

export function classifyFailure(error: unknown): FailureKind {
  if (error instanceof HandlerError) return 'data';
  if (error instanceof RaceError) return 'race';
  if (error instanceof pg.DatabaseError) {
    return KIND_BY_SQLSTATE.find(([states]) => states.test(error.code ?? ''))?.[1] ?? 'outage';
  }
  return error instanceof SilenceError ? 'timeout' : 'outage';
}

/** Runs a topology's own code, so that a throw blames the event and not the database. */
export function asHandler<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw isUsageError(error) || error instanceof HandlerError ? error : new HandlerError(error);
  }
}
