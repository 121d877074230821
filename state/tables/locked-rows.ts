import type { Sql } from '../../core/postgres/database.ts';
import { asHandler, HandlerError, RefusalError } from '../../core/failure.ts';
import { allOf } from '../../core/postgres/sql-session.ts';
import { AssumedRows } from './assumed-rows.ts';
import { stampOf, type Catalog } from './catalog.ts';
import { textOf, type AnyRow, type Cell } from './column.ts';
import { Constraints } from './constraints.ts';
import type { Cells } from './given-rows.ts';
import type { MemoryUse } from './row-memory.ts';
import type { StoredTable } from './stored-table.ts';
import { USUAL_SPELLINGS } from './value-text.ts';

/** A state of a row, which no rule can change in place. */
export interface Image {
  readonly key: string;
  /** In the order of the table's `columns`. */
  readonly cells: readonly Cell[];
}

/** One key's row during a batch, under whatever spellings, as the rules have left it so far. */
export interface Slot {
  /** One of them. Null for a new row whose key Postgres will give. */
  readonly key: string | null;
  row: AnyRow | undefined;
  image: Image | undefined;
  /** The write that made it so, until it has been confirmed. */
  last?: Write | undefined;
}

export interface Write {
  readonly table: LockedRows;
  readonly slot: Slot;
  readonly before: Image | undefined;
  after: Image | undefined;
  /** For `Constraints`. */
  sound?: object | undefined;
  /** Its place in the journal. */
  turn?: object | undefined;
}

/** What an event has seen of a row. */
export interface Sight {
  readonly table: LockedRows;
  readonly slot: Slot;
  readonly image: Image | undefined;
}

/** Some rows of one table, from their lock to their write. */
export class LockedRows {
  readonly catalog: Catalog;
  readonly constraints: Constraints;
  readonly #table: StoredTable;
  readonly #sql: Sql;
  readonly #slots = new Map<string, Slot>();
  /** A key is *plain* if it is equal to no other plain one, so that strings can be compared without Postgres. */
  readonly #isPlain: (key: string) => boolean;
  readonly #isGuid: boolean;
  /** Keys of events, and other spellings that rules gave their rows. Postgres must confirm that each pair is one key. */
  readonly #respelled: [string, string][] = [];
  #assumed: AssumedRows | undefined;

  private constructor(table: StoredTable, sql: Sql, catalog: Catalog) {
    const keyNames = table.key.columns.map(({ name }) => name);
    this.catalog = catalog;
    this.#table = table;
    this.#sql = sql;
    this.constraints = new Constraints(table, catalog);

    const single = keyNames.length === 1 ? catalog.columns.get(keyNames[0]!) : undefined;
    const usual = single && USUAL_SPELLINGS[single.base];
    this.#isPlain = single?.comparesBytes ? (key) => key.isWellFormed() : (key) => usual?.test(key) ?? false;
    this.#isGuid = single?.base === 'uuid';
  }

  /** Locks in one pass, in the order of the key. What a `memory` is trusted with is locked only as it is saved. */
  static async lock(
    table: StoredTable,
    sql: Sql,
    keys: Iterable<string | null>,
    mode?: 'read only',
    memory?: MemoryUse,
  ): Promise<LockedRows> {
    const wanted = [...new Set(keys)].filter((key) => key !== null);
    for (let catalog = table.catalog; ; catalog = undefined) {
      const locked = new LockedRows(table, sql, catalog ?? (await table.readCatalog(sql)));
      const unknown = memory ? locked.#recall(wanted, memory) : wanted;
      if (unknown.length === 0 && wanted.length > 0) return locked;
      const recalled = locked.#slots.size;
      // Behind the lock, the table's definition cannot change until the commit.
      const [, stamp] = await Promise.all([locked.#lock(unknown, mode), catalog && stampOf(sql, table.quoted)]);
      if (catalog && stamp !== catalog.stamp) continue;
      if (memory?.trust && locked.#slots.size > recalled) memory.rows.knowsAll.failed();
      if (locked.catalog.hasPolicies && !mode)
        locked.#refuseHidden(
          await table.count(
            sql,
            wanted.filter((key) => !locked.slotOf(key).row),
          ),
        );
      return locked;
    }
  }

  /** Returns the keys that must be read. */
  #recall(keys: readonly string[], { rows, trust }: MemoryUse): readonly string[] {
    if (!AssumedRows.suit(this.#table, this.catalog) || !rows.serves(this.catalog.stamp, keys.length)) return keys;
    const assumed = new AssumedRows(this.#table, this.#sql, this.catalog, rows);
    const own = keys.every((key) => key === this.#tidy(key)) ? keys : [...new Set(keys.map((key) => this.#tidy(key)))];
    const unknown = assumed.recall(own, { trust, isPlain: this.#isPlain, add: (row) => this.#add([], row) });
    if (unknown) this.#assumed = assumed;
    return unknown ?? keys;
  }

  async #lock(keys: readonly string[], mode?: 'read only'): Promise<void> {
    const table = this.#table;
    if (keys.every((key) => this.#isPlain(key) || this.#isPlain(this.#tidy(key)))) {
      const rows = await table.lock(this.#sql, table.key.columns[0]!.name, keys, mode);
      asHandler(() => rows.forEach((row) => this.#add([], row)));
    } else {
      const groups = await table.lockAnySpelling(this.#sql, keys, mode);
      asHandler(() => groups.forEach((group) => this.#add(group.keys, group.row)));
    }
  }

  /** Also locks the rows whose column `name` holds one of `values`. */
  async addWhere(name: string, values: readonly string[]): Promise<void> {
    const rows = await this.#table.lock(this.#sql, name, values);
    if (this.catalog.hasPolicies)
      this.#refuseHidden((await this.#table.lock(this.#sql, name, values, 'read only')).length - rows.length);
    for (const row of rows) if (!this.#slots.get(this.#table.key.of(row)!)?.row) this.#add([], row);
  }

  /** A lock passes over the rows that the login may read but not update, and a rule would take them for missing. */
  #refuseHidden(count: number): void {
    if (count > 0)
      throw new RefusalError(
        `A row of ${this.#table.name} cannot be locked: row-level security has no policy for its UPDATE`,
      );
  }

  get slots(): Iterable<Slot> {
    return this.#slots.values();
  }

  has(key: string): boolean {
    return this.#slots.has(key) || this.#slots.has(this.#tidy(key));
  }

  slotWithoutKey(): Slot {
    return this.#add([], undefined);
  }

  /** The same object for every spelling of a key. */
  slotOf(key: string): Slot {
    return this.#slots.get(key) ?? this.#slots.get(this.#tidy(key)) ?? this.#add([key], undefined);
  }

  /** Null deletes the row. Returns nothing if nothing changes. */
  keep(slot: Slot, given: object | null): Write | undefined {
    const before = slot.image;
    slot.row = given ? this.#completed(slot, given as AnyRow) : undefined;
    const after = (slot.image = slot.row && asHandler(() => this.#imageOf(slot.row!)));
    const isSame =
      before && after ? after.cells.every((cell, index) => Object.is(cell, before.cells[index])) : before === after;
    return isSame ? undefined : { table: this, slot, before, after, sound: undefined, turn: undefined };
  }

  /** The row as the next event is to see it. Only a column that Postgres fills in a new row stays undefined. */
  #completed(slot: Slot, given: AnyRow): AnyRow {
    const { columns, key: tableKey } = this.#table;
    const { found, generated } = this.constraints;
    let row: Record<string, unknown> = given;
    for (let index = 0; index < columns.length; index++) {
      const column = columns[index]!;
      const value = given[column.name];
      if (value !== undefined && column.base !== 'timestamptz' && generated.length === 0) continue;
      const isLeftToPostgres = generated.includes(index) || (value === undefined && found[index]?.hasDefault);
      const seen = isLeftToPostgres ? slot.row?.[column.name] : column.asRead(value);
      if (Object.is(seen, value)) continue;
      if (row === given) row = { ...given };
      row[column.name] = seen;
    }

    const [key, own] = [slot.key, tableKey.of(row)];
    if (key === null) return row;
    if (own === null) throw this.wrongKey();
    if (own !== key && this.#slots.get(this.#tidy(own)) !== slot) {
      if (this.#isPlain(this.#tidy(own)) && this.#isPlain(this.#tidy(key))) throw this.wrongKey();
      this.#respelled.push([key, own]);
    }
    // A row's key is never written again, so the next event must see it as it was.
    if (!slot.row || slot.image?.key === own) return row;
    return { ...row, ...Object.fromEntries(tableKey.columns.map(({ name }) => [name, slot.row![name]])) };
  }

  get isRespelled(): boolean {
    return this.#respelled.length > 0;
  }

  async confirmSpellings(): Promise<void> {
    if (!(await this.#table.key.areEqual(this.#sql, this.#respelled))) throw new HandlerError(this.wrongKey());
  }

  declares(name: string): boolean {
    return this.constraints.found.some((found) => found?.name === name);
  }

  textOf({ cells }: Image, name: string): string | null {
    return textOf(cells[this.constraints.found.findIndex((found) => found?.name === name)]);
  }

  /** Whether the write may change any of these columns. */
  changes({ before, after }: Write, names: readonly string[]): boolean {
    if (!before || !after) return before !== after;
    if (names.some((name) => this.catalog.columns.get(name)?.generated === 'expression')) return true;
    return this.constraints.found.some(
      (found, at) => !Object.is(before.cells[at], after.cells[at]) && names.includes(found!.name),
    );
  }

  /** Whether the table has these rows, and lacks those that were seen to be missing. */
  async holds(sights: readonly Sight[]): Promise<boolean> {
    const [images, missing] = [sights.flatMap(({ image }) => image ?? []), sights.filter(({ image }) => !image)];
    const [alike, unexpected] = await Promise.all([
      this.#table.countAlike(this.#sql, images),
      this.#table.count(
        this.#sql,
        missing.map(({ slot }) => slot.key!),
      ),
    ]);
    return alike === images.length && unexpected === 0;
  }

  delete(writes: readonly Write[]): Promise<void> {
    const keys = writes.map(({ before }) => before!.key);
    return allOf([this.#assumed?.beforeDelete(keys), this.#table.delete(this.#sql, keys)]);
  }

  update(writes: readonly Write[]): Promise<void> {
    const [byKey, byVersion]: [Cells[], Cells[]] = [[], []];
    for (const { before, after } of writes) {
      const cells = after!.cells.map((cell, index) => (Object.is(cell, before!.cells[index]) ? undefined : cell));
      if (!this.#table.wouldWrite(cells)) continue;
      const version = this.#assumed?.takeVersion(before!.key);
      (version ? byVersion : byKey).push({ key: before!.key, cells, version });
    }
    return allOf([byVersion, byKey].map((changes) => this.#table.update(this.#sql, changes, this.#assumed?.returning)));
  }

  insert(writes: readonly Write[], maySort: boolean): Promise<void> {
    if (this.#assumed) for (const { slot } of writes) this.#assumed.beforeInsert(this.#tidy(slot.key!));
    const images = writes.map(({ after }) => after!);
    return this.#table.insert(this.#sql, images, maySort, this.#assumed?.returning);
  }

  /** Call it after the writes. Fails unless all holds that they have not checked. */
  confirm(): Promise<void> {
    return allOf([this.#assumed?.confirm(), this.constraints.check(this.#sql)]);
  }

  #add(keys: readonly string[], row: AnyRow | undefined): Slot {
    const image = row && this.#imageOf(row);
    const slot: Slot = { key: image?.key ?? keys[0] ?? null, row, image, last: undefined };
    for (const key of keys) this.#slots.set(this.#tidy(key), slot);
    if (slot.image) this.#slots.set(slot.image.key, slot);
    return slot;
  }

  #imageOf(row: AnyRow): Image {
    return {
      key: this.#table.key.of(row)!,
      cells: this.#table.columns.map((column) => column.cellOf(row[column.name])),
    };
  }

  /** Guids often come in capitals, which need no help from Postgres. */
  #tidy(key: string): string {
    return this.#isGuid ? key.toLowerCase() : key;
  }

  wrongKey(): Error {
    const { key, name } = this.#table;
    return new Error(
      `The ${key.columns.map((column) => column.name).join(', ')} of a row of ${name} must be the event's key`,
    );
  }
}
