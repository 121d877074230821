/**
 * What is known of the source's rows beyond the table.
 *
 * Topics and partitions are read at their own pace, so an event may wait for a state of another row that is over
 * already. A later event of its key then passes it. Debezium leaves large values out of such an event if they have not
 * changed, so whatever waits is noted, and is folded into the events that follow.
 */
import type { StreamEvent } from '../../core/event.ts';
import type { Move, RowChange } from './change.ts';
import { moveName, type Moves } from './moves.ts';
import { WHOLE, type Notes } from './notes.ts';
import type { Wait } from './relation.ts';
import type { Target, TextRow } from './target.ts';

/** Postgres keeps a value with a shorter text in its row, from which Debezium has it. */
const LARGE_LENGTH = 500;

/** Debezium's events have their position as their id. */
export const offsetIn = (id: string) => Number(id.slice(id.lastIndexOf(':') + 1));
const partitionIn = (id: string) => id.slice(0, id.lastIndexOf(':'));

export class SourceRows {
  readonly #target: Target;
  readonly #notes: Notes;
  readonly #moves: Moves;
  /** The columns that the topic has had fields for, if it has plain rows. */
  readonly #fields = new Set<string>();

  constructor(target: Target, notes: Notes, moves: Moves) {
    [this.#target, this.#notes, this.#moves] = [target, notes, moves];
  }

  /** Call it once the notes are read. */
  readFields(): void {
    for (const [name] of this.#notes.of(WHOLE, 'field')) this.#fields.add(name);
  }

  noteFields(row: TextRow): void {
    for (const name in row) {
      if (this.#fields.has(name)) continue;
      this.#fields.add(name);
      this.#notes.set(WHOLE, 'field', name, true);
    }
  }

  /** The row after the change. */
  fold(
    row: TextRow | undefined,
    { values, unchanged, doubtful = [], move, isDebezium }: RowChange,
  ): TextRow | undefined {
    if (!values) return undefined;
    const moved = !row && move && this.#moves.noteOf(move);
    const former = moved ? moved.row : row;
    const brought =
      moved && unchanged.map((name) => [name, moved.disputed?.includes(name) ? undefined : former?.[name]] as const);
    const after = { ...(brought ? Object.fromEntries(brought) : row), ...values };
    for (const name of doubtful) if ((former?.[name]?.length ?? 0) > LARGE_LENGTH) after[name] = former![name];
    // Many writers leave a field out to say that it is not set.
    if (row && !isDebezium)
      for (const name of this.#fields) if (!(name in values)) after[name] = this.#target.unsetOf(name, row);
    return after;
  }

  /** The noted changes of a key's earlier events, in order. */
  asides(key: string, { messageId }: StreamEvent, withOwn = false): [id: string, RowChange][] {
    const noted = this.#notes.of<RowChange>(key, 'aside');
    if (noted.length === 0) return noted;
    const rankOf = (id: string) =>
      offsetIn(id) - (partitionIn(id) === partitionIn(messageId) ? 0 : Number.MAX_SAFE_INTEGER);
    return noted
      .filter(([id]) => rankOf(id) < offsetIn(messageId) || (withOwn && id === messageId))
      .sort(([a], [b]) => rankOf(a) - rankOf(b));
  }

  /** The last change of another key into this one, among those that wait. */
  moveInto(key: string, event: StreamEvent): Move | undefined {
    return this.asides(key, event).findLast(([, { move, values }]) => move && values)?.[1].move;
  }

  /** If the row lacks a value that Debezium has left out. Only the row's former key can bring it. */
  lackOf(row: TextRow, unchanged: readonly string[], origin: Move | undefined): Wait | undefined {
    const lacking = unchanged.find((name) => typeof row[name] !== 'string');
    if (lacking === undefined) return undefined;
    return {
      waitFor: origin ? moveName(origin) : `snapshot of ${this.#target.options.table}`,
      code: 'VALUE_UNAVAILABLE',
      reason: `Debezium has left out the value of ${lacking}, and the table lacks it. Have the connector take a snapshot, or set REPLICA IDENTITY FULL.`,
    };
  }

  /** If the change has a null that may stand for the row's large value, which only its former key can tell. */
  doubtOf(row: TextRow, { doubtful }: RowChange, origin: Move | undefined): Wait | undefined {
    const awaited = doubtful?.[0] && origin && !this.#moves.noteOf(origin) && moveName(origin);
    const name = doubtful?.find((each) => awaited || row[each] !== null);
    if (name === undefined) return undefined;
    return {
      waitFor: awaited || `snapshot of ${this.#target.options.table}`,
      code: 'VALUE_UNAVAILABLE',
      reason: `Debezium writes null for ${name} also if its large value has not changed. Set REPLICA IDENTITY FULL and take a snapshot, or if it is null indeed, make it so in the table.`,
    };
  }
}
