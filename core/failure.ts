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
    super('Postgres has not answered in time');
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
  // Bad values, broken constraints, a value too large for its place, and a trigger's RAISE.
  [/^(22|23|54000|P0001)/, 'data'],
  // Statement, lock and idle-transaction timeouts.
  [/^(57014|55P03|25P03)$/, 'timeout'],
];

/**
 * Where Postgres raises 54000 for a value that is too large: for an index, a row, or its type. Elsewhere that code
 * means that the server has run out of transaction ids, multixacts, blocks of a table or room for notifications.
 */
const LIMITS_A_VALUE =
  /^(nbt|indextuple|gin|gist|spg|hashinsert|brin|hio|array|json|ts|to_tsany|varlena|varbit|oracle_compat|stringinfo)/;

/** Whether a code that usually blames the data tells of the server's state. The source file is the same in any language. */
export function isServerState({ code, file = '' }: pg.DatabaseError): boolean {
  if (code === '54000') return !LIMITS_A_VALUE.test(file);
  // A sequence has run out, or a row's partition has not been made.
  return code === '2200H' || (code === '23514' && file === 'execPartition.c');
}

/** Whether Postgres has run out of disk, memory, transaction ids or the like. */
export function isOutOfRoom(error: unknown): boolean {
  return error instanceof pg.DatabaseError && /^(53|54000)/.test(error.code ?? '');
}

/** Whether the login lacks a grant. */
export function isForbidden(error: unknown): error is pg.DatabaseError {
  return error instanceof pg.DatabaseError && error.code === '42501';
}

export function classifyFailure(error: unknown): FailureKind {
  if (error instanceof HandlerError) return 'data';
  if (error instanceof RaceError) return 'race';
  if (error instanceof pg.DatabaseError) {
    if (isServerState(error)) return 'outage';
    return KIND_BY_SQLSTATE.find(([states]) => states.test(error.code ?? ''))?.[1] ?? 'outage';
  }
  return error instanceof SilenceError ? 'timeout' : 'outage';
}

/** Runs a topology's own code, so that a throw blames the event and not the database. */
export function asHandler<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    blameHandler(error);
  }
}

export function blameHandler(error: unknown): never {
  throw isUsageError(error) || error instanceof HandlerError ? error : new HandlerError(error);
}
