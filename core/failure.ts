/** Failures are told apart by name, since a user's module may bring its own copy of this package, and of pg. */
import type pg from 'pg';
import { isUsageError } from './errors.ts';

/** Wraps whatever a topology's own synchronous code threw, to tell it from a failure of I/O. */
export class HandlerError extends Error {
  override name = 'HandlerError';

  constructor(cause: unknown) {
    super('A handler threw', { cause });
  }
}

/** Something that a step needs has failed or is missing. No record is blamed: the partition pauses, and the step runs again. */
export class OutageError extends Error {
  override name = 'OutageError';
}

/** Postgres has not done as it was told, without failing. The event is blamed, as if Postgres had refused its data. */
export class RefusalError extends Error {
  override name = 'RefusalError';
}

/** A state cannot serve these events in one transaction. It never says so of a single one. */
export class SplitError extends Error {
  override name = 'SplitError';

  constructor() {
    super('These events need transactions of their own');
  }
}

/** The batch went by what another transaction has changed since. */
export class RaceError extends Error {
  override name = 'RaceError';
}

/** Postgres has not answered in time, not even to say that the statement timed out. */
export class SilenceError extends Error {
  override name = 'SilenceError';

  constructor() {
    super('Postgres has not answered in time');
  }
}

const nameOf = (error: unknown) => (error as Error | null | undefined)?.name;

export const isHandlerError = (error: unknown): error is HandlerError => nameOf(error) === 'HandlerError';
export const isOutageError = (error: unknown): error is OutageError => nameOf(error) === 'OutageError';

/** pg names an error after the protocol's message. */
export function isPostgresError(error: unknown): error is pg.DatabaseError {
  return nameOf(error) === 'error' && typeof (error as pg.DatabaseError).severity === 'string';
}

/**
 * - `race`: another transaction got in the way. Reading again may help, and no event is ever blamed.
 * - `clash`: another row holds a unique value. That may be a race too, but an event that keeps clashing alone is at fault.
 * - `data`: some event is at fault, and will fail every time.
 * - `timeout`: the work may be too large.
 * - `outage`: anything else. No event is blamed for what we do not recognise.
 */
export type FailureKind = 'race' | 'clash' | 'data' | 'timeout' | 'outage';

const KIND_BY_NAME: Readonly<Record<string, FailureKind>> = {
  HandlerError: 'data',
  RefusalError: 'data',
  SplitError: 'data',
  RaceError: 'race',
  SilenceError: 'timeout',
};

const KIND_BY_SQLSTATE: readonly [RegExp, FailureKind][] = [
  // Serialization failure and deadlock.
  [/^(40001|40P01)$/, 'race'],
  // Unique and exclusion violations.
  [/^(23505|23P01)$/, 'clash'],
  // Bad values, broken constraints, a view's CHECK OPTION, a value too large for its place, and what fails in a trigger.
  [/^(20|21|22|23|27|44|54000|P0)/, 'data'],
  // Statement, lock and idle-transaction timeouts.
  [/^(57014|55P03|25P03)$/, 'timeout'],
  // The connection, the transaction, resources and the system. A trigger that raises one of these asks for a pause.
  [/^(08|25|53|55|57|58|XX)/, 'outage'],
];

/** Where Postgres refuses a row under any code: a trigger's RAISE, and a policy's WITH CHECK. */
const REFUSING_ROUTINES = /^(exec_stmt_raise|ExecWithCheckOptions)$/;

/**
 * Where Postgres raises 54000 for a value that is too large: for an index, a row, or its type. Elsewhere that code
 * means that the server has run out of transaction ids, multixacts, blocks of a table or room for notifications.
 */
const LIMITS_A_VALUE =
  /^(nbt|indextuple|gin|gist|spg|hashinsert|brin|hio|array|json|ts|to_tsany|varlena|varbit|oracle_compat|stringinfo)/;

/** Whether a code that usually blames the data tells of the server's state. The source file is the same in any language. */
function isServerState({ code, file = '' }: pg.DatabaseError): boolean {
  if (code === '54000') return !LIMITS_A_VALUE.test(file);
  // A sequence has run out, or a row's partition has not been made.
  return code === '2200H' || (code === '23514' && file === 'execPartition.c');
}

/** Whether Postgres has run out of disk, memory, transaction ids or the like. */
export function isOutOfRoom(error: unknown): boolean {
  return isPostgresError(error) && /^(53|54000)/.test(error.code ?? '');
}

export const isLockTimeout = (error: unknown) => isPostgresError(error) && error.code === '55P03';

/** Whether the login lacks a grant. */
export function isForbidden(error: unknown): error is pg.DatabaseError {
  return isPostgresError(error) && error.code === '42501' && classifyFailure(error) === 'outage';
}

export function classifyFailure(error: unknown): FailureKind {
  if (!isPostgresError(error)) return KIND_BY_NAME[nameOf(error) ?? ''] ?? 'outage';
  if (isServerState(error)) return 'outage';
  const kind = KIND_BY_SQLSTATE.find(([states]) => states.test(error.code ?? ''))?.[1];
  return kind ?? (REFUSING_ROUTINES.test(error.routine ?? '') ? 'data' : 'outage');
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
  throw isUsageError(error) || isOutageError(error) || isHandlerError(error) ? error : new HandlerError(error);
}
