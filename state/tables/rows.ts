import { UsageError } from '../../core/errors.ts';
import type { StreamEvent } from '../../core/event.ts';
import type { State } from '../state.ts';
import { NamedRows } from './named-rows.ts';
import { checkPart, type Lookup, type Many, type Part } from './parts.ts';
import { tableStates, type Row, type Table } from './table.ts';

type Parts = Readonly<Record<string, Part>>;
type TableOf<Given> = Given extends readonly [infer Declared, unknown] | { table: infer Declared } ? Declared : never;
type Written<Declared> = Declared extends Table<infer _, infer Change> ? Change : never;
type KeyOf<Given> = Given extends readonly [unknown, infer Of] | { keyOf: infer Of } ? Of : never;
/** What all the functions accept. */
type EventFor<Given extends Parts> =
  KeyOf<Given[keyof Given]> extends (event: infer Event, before: never) => unknown
    ? Event extends StreamEvent
      ? Event
      : StreamEvent
    : never;

/**
 * Several rows as a pipeline's state, each under a name, with its table and the function that finds its key. A rule
 * returns those that change, or null for one to delete. All are locked in one order, so opposite transfers cannot
 * deadlock. Tables are written in the order of their first mention: name a parent before its child.
 */
export function rows<const Given extends Parts>(
  given: Given,
): State<
  {
    readonly [Name in keyof Given]: Given[Name] extends Many<infer Declared, never>
      ? readonly Row<Declared>[]
      : Row<TableOf<Given[Name]>> | undefined;
  },
  {
    readonly [Name in keyof Given]?:
      | undefined
      | (Given[Name] extends Lookup<unknown, never>
          ? never
          : Given[Name] extends Many<infer Declared, never>
            ? readonly Written<Declared>[]
            : Written<TableOf<Given[Name]>> | null);
  },
  EventFor<Given>
>;
export function rows(given: Parts): State<Record<string, unknown>, Readonly<Record<string, unknown>>> {
  const parts = Object.entries(given).map(([name, part]) => checkPart(name, part));
  const twice = parts.find(({ table }) =>
    parts.some((other) => other.table !== table && other.table.name === table.name),
  );
  if (twice)
    throw new UsageError(`rows() has two declarations of ${twice.table.name}: use one table() for all its rows.`);
  const written = parts.filter(({ kind }) => kind !== 'lookup');
  const missed = new WeakMap<StreamEvent, Map<string, string>>();

  const state: State<Record<string, unknown>, Readonly<Record<string, unknown>>> = {
    tables: parts.map(({ declared }) => declared),
    lookups: parts.flatMap(({ table, declared }) => (written.some((part) => part.table === table) ? [] : declared)),
    keyOf(event) {
      // The event's key is a table's only where it leads to one of the rows.
      const own = event.key && parts.find(({ kind, keyOf }) => kind === 'row' && keyOf(event) === event.key);
      return own ? own.table.canonical(event.key) : event.key;
    },
    load: (events, { sql }) => NamedRows.load(parts, events, sql, missed),
  };
  tableStates.add(state);
  return state;
}
