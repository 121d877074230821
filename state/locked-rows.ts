import type { Sql } from '../core/database.ts';
import { asHandler, HandlerError } from '../core/failure.ts';
import type { AnyRow } from './column.ts';
import type { RowChange, StoredTable } from './stored-table.ts';

/** One key's row during a batch, under whatever spellings. */
export interface Slot {
  /** As the rules have left it so far. */
  row: AnyRow | undefined;
  readonly stored: Snapshot | undefined;
}

/** A row as it was locked. An object is spelled out at once, since a rule may change it in place. */
interface Snapshot {
  readonly key: string | null;
  readonly values: readonly (string | number | bigint | boolean | null | { readonly text: string | null })[];
}

/** Some rows of one table, from their lock to their write. */
export class LockedRows {
  readonly #table: StoredTable;
  readonly #sql: Sql;
  readonly #isPlain: (key: string) => boolean;
  readonly #isGuid: boolean;
  readonly #slots = new Map<string, Slot>();
  readonly #kept = new Set<Slot>();
  /** Keys of events, and other spellings that rules gave their rows. Postgres must confirm that each pair is one key. */
  readonly #respelled: [string, string][] = [];

  private constructor(table: StoredTable, sql: Sql, isPlain: (key: string) => boolean) {
    this.#table = table;
    this.#sql = sql;
    this.#isPlain = isPlain;
    this.#isGuid = table.key.columns.map(({ type }) => type).join() === 'uuid';
  }

  /** Locks in one pass, in the order of the key. */
  static async lock(table: StoredTable, sql: Sql, keys: Iterable<string | null>): Promise<LockedRows> {
    const locked = new LockedRows(table, sql, await table.key.plainness(sql));
    const wanted = [...new Set(keys)].filter((key) => key !== null);
    const [column] = table.key.columns;
    if (column && wanted.every((key) => locked.#isPlain(key) || locked.#isPlain(locked.#tidy(key)))) {
      const rows = await table.lock(sql, column.name, wanted);
      asHandler(() => rows.forEach((row) => locked.#add([], row)));
    } else {
      const groups = await table.lockAnySpelling(sql, wanted);
      asHandler(() => groups.forEach((group) => locked.#add(group.keys, group.row)));
    }
    return locked;
  }

  /** The same object for every spelling of a key. */
  slotOf(key: string): Slot {
    return this.#slots.get(key) ?? this.#slots.get(this.#tidy(key)) ?? this.#add([key], undefined);
  }

  /** Null deletes the row. */
  keep(key: string | null, row: AnyRow | null): void {
    if (key === null) throw this.#wrongKey();
    const slot = this.slotOf(key);
    this.#kept.add(slot);
    if (!row) return void (slot.row = undefined);

    const own = this.#table.key.of(row);
    if (own === null) throw this.#wrongKey();
    if (own !== key && this.#slots.get(this.#tidy(own)) !== slot) {
      if (this.#isPlain(this.#tidy(own)) && this.#isPlain(this.#tidy(key))) throw this.#wrongKey();
      this.#respelled.push([key, own]);
    }
    // A row's key is never written again, so the next event must see it as it was.
    const before = slot.row;
    const isRespelled = before && this.#table.key.of(before) !== own;
    const keyColumns = isRespelled
      ? this.#table.key.columns.map(({ name }) => [name, before[name]] as const)
      : undefined;
    slot.row = keyColumns ? { ...row, ...Object.fromEntries(keyColumns) } : row;
  }

  /** Call it before `write`: a row that goes may free a unique value. */
  async delete(): Promise<void> {
    const keys = [...this.#kept].filter(({ row, stored }) => stored && !row).map(({ stored }) => stored!.key);
    await this.#table.delete(this.#sql, keys);
  }

  /** Inserts the new rows, and writes what has changed of the others. */
  async write(): Promise<void> {
    const pairs = this.#respelled;
    if (pairs.length > 0 && !(await this.#table.key.areEqual(this.#sql, pairs)))
      throw new HandlerError(this.#wrongKey());
    const [changes, added]: [RowChange[], AnyRow[]] = [[], []];
    asHandler(() => {
      for (const { row, stored } of this.#kept) {
        if (!row) continue;
        const change = stored && this.#changeOf(stored, row);
        if (!change) added.push(row);
        else if (change.values.some((value) => value !== undefined)) changes.push(change);
      }
    });
    await Promise.all([this.#table.update(this.#sql, changes), this.#table.insert(this.#sql, added)]);
  }

  #changeOf(stored: Snapshot, row: AnyRow): RowChange {
    const values = this.#table.values.map((column, index) => {
      const [before, value] = [stored.values[index], row[column.name] ?? null];
      if (typeof before === 'object' && before !== null) {
        const text = column.spell(value);
        return text === before.text ? undefined : text;
      }
      return Object.is(before, value) ? undefined : column.spell(value);
    });
    return { key: stored.key, values };
  }

  #add(keys: readonly string[], row: AnyRow | undefined): Slot {
    const slot: Slot = { row, stored: row && this.#snapshot(row) };
    for (const key of keys) this.#slots.set(this.#tidy(key), slot);
    if (typeof slot.stored?.key === 'string') this.#slots.set(slot.stored.key, slot);
    return slot;
  }

  #snapshot(row: AnyRow): Snapshot {
    const values = this.#table.values.map((column) => {
      const value = row[column.name];
      return typeof value === 'object' && value !== null ? { text: column.spell(value) } : (value as string | null);
    });
    return { key: this.#table.key.of(row), values };
  }

  /** Guids often come in capitals, which need no help from Postgres. */
  #tidy(key: string): string {
    return this.#isGuid ? key.toLowerCase() : key;
  }

  #wrongKey(): Error {
    const { key, name } = this.#table;
    return new Error(
      `The ${key.columns.map((column) => column.name).join(', ')} of a row of ${name} must be the event's key`,
    );
  }
}
