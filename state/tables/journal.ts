/**
 * What a batch's events read and wrote, so that Postgres judges it as if each had had a transaction of its own.
 *
 * Writes go out in rounds, all in one round trip. A round has one statement for each table and verb, in a fixed order.
 * An event takes the first round in which it comes after each earlier event that it has to do with: by a row, a unique
 * value, a foreign key or a trigger. Most batches need one round, since a state that nothing judges is never written.
 *
 * Postgres may store something else than a rule returned: a default, a rounded number, or what a trigger made of it.
 * Where a later event has read such a row, its round first checks that it saw the truth. If not, the batch is split.
 */
import type { Sql } from '../../core/postgres/database.ts';
import { allOf } from '../../core/postgres/sql-session.ts';
import { isPostgresError, SplitError } from '../../core/failure.ts';
import type { ForeignKey } from './catalog.ts';
import type { Image, LockedRows, Sight, Slot, Write } from './locked-rows.ts';
import { canonicalOf, hasCanonical } from './value-text.ts';

interface Turn {
  readonly event: object;
  readonly sights: Sight[];
  writes: Write[];
}

/** Uses of one name keep their order, unless both are shared. `gap` is the least that must lie between them. */
interface Use {
  readonly name: unknown;
  readonly isShared: boolean;
  readonly gap: 'none' | 'statement' | 'round';
}

export class Journal {
  /** Parents first. */
  readonly #tables: readonly LockedRows[];
  readonly #sql: Sql;
  readonly #isBatch: boolean;
  readonly #triggers: 'before' | 'any' | undefined;
  readonly #deferred: readonly string[];
  /** The foreign keys with both ends among the tables. */
  readonly #links: readonly ForeignKey[];
  /** The tables whose rows a foreign key may change. */
  readonly #cascadedTo: ReadonlySet<LockedRows>;
  readonly #turns: Turn[] = [];
  #mayHaveCascaded = false;
  #hasRepeats = false;

  constructor(tables: readonly LockedRows[], sql: Sql, events: number) {
    const catalogs = tables.map(({ catalog }) => catalog);
    const isOwn = ({ oid }: ForeignKey['child']) => catalogs.some((catalog) => catalog.oid === oid);
    this.#tables = tables;
    this.#sql = sql;
    this.#isBatch = events > 1;
    this.#triggers = (['any', 'before'] as const).find((kind) => catalogs.some(({ triggers }) => triggers === kind));
    this.#deferred = catalogs.flatMap(({ deferred }) => deferred);
    this.#links = catalogs.flatMap(({ oid, foreignKeys }) =>
      foreignKeys.filter(({ child, parent }) => child.oid === oid && isOwn(parent)),
    );
    this.#cascadedTo = new Set(tables.filter((table) => cascadesAt(table, 'child').length > 0));
  }

  /** The row as the events so far have left it. */
  read(table: LockedRows, key: string | null, event: object) {
    return key === null ? undefined : this.readSlot(table, table.slotOf(key), event);
  }

  readSlot(table: LockedRows, slot: Slot, event: object) {
    if (slot.key === null && this.#isBatch) throw new SplitError();
    const mayDiffer =
      (slot.last && !table.constraints.isStoredAsWritten(slot.last)) ||
      (this.#triggers === 'any' && this.#turns.length > 0) ||
      (this.#mayHaveCascaded && this.#cascadedTo.has(table));
    if (mayDiffer && this.#isBatch) {
      this.#turnOf(event, ({ writes }) => writes.length === 0).sights.push({ table, slot, image: slot.image });
      this.#hasRepeats = true;
      slot.last = undefined;
    }
    return slot.row;
  }

  /** Null deletes the row. */
  keep(table: LockedRows, key: string | null, row: object | null, event: object): void {
    if (key === null) throw table.wrongKey();
    this.keepSlot(table, table.slotOf(key), row, event);
  }

  keepSlot(table: LockedRows, slot: Slot, row: object | null, event: object): void {
    const write = table.keep(slot, row);
    if (!write) return;
    if (slot.last && !this.#triggers && table.constraints.passOver(slot.last, write, this.#isBatch))
      return void (slot.last.after = write.after);
    this.#hasRepeats ||= slot.last !== undefined;
    this.#mayHaveCascaded ||= this.#cascadedTo.size > 0 && cascades(write);
    const turn = this.#turnOf(event, (last) => slot.last?.turn !== last);
    // Most turns have one write, and `push` would reserve room for 17.
    if (turn.writes.length === 0) turn.writes = [write];
    else turn.writes.push(write);
    write.turn = turn;
    slot.last = write;
  }

  async save(): Promise<void> {
    for (const table of this.#tables) if (table.isRespelled) await table.confirmSpellings();
    const rounds = this.#rounds();
    const names = this.#deferred.join(', ');
    const sent = rounds.flatMap((turns, index) => [
      ...this.#send(turns),
      ...(names && index < rounds.length - 1
        ? [this.#sql.query(`SET CONSTRAINTS ${names} IMMEDIATE; SET CONSTRAINTS ${names} DEFERRED`)]
        : []),
    ]);
    // Nothing here waits, so that the rows are garbage while Postgres writes them.
    const written = allOf([...sent, ...this.#tables.map((table) => table.confirm())]);
    return this.#isBatch ? written : written.catch((error: unknown) => this.#blameColumn(error));
  }

  #blameColumn(error: unknown): never {
    const writes = this.#turns.flatMap((turn) => turn.writes);
    if (!isPostgresError(error)) throw error;
    for (const [table, own] of Map.groupBy(writes, (write) => write.table)) table.constraints.nameColumn(error, own);
    throw error;
  }

  /** Deletes go first, since they may free a unique value, and children before their parents. */
  #send(turns: readonly Turn[]): Promise<void>[] {
    const [sights, writes] = [[] as Sight[], [] as Write[]];
    for (const turn of turns) {
      for (const sight of turn.sights) sights.push(sight);
      for (const write of turn.writes) writes.push(write);
    }
    const own = (table: LockedRows, verb: Verb) =>
      writes.filter((write) => write.table === table && verbOf(write) === verb);
    const confirm = async (table: LockedRows) => {
      if (!(await table.holds(sights.filter((sight) => sight.table === table)))) throw new SplitError();
    };
    return [
      ...(sights.length > 0 ? this.#tables.map(confirm) : []),
      ...this.#tables.toReversed().map((table) => table.delete(own(table, 'delete'))),
      ...this.#tables.flatMap((table) => [
        table.update(own(table, 'update')),
        table.insert(own(table, 'insert'), !this.#triggers),
      ]),
    ];
  }

  /** The place of a write's statement in a round. The checks of what was read have the place 0. */
  #placeOf(write: Write): number {
    const [index, count, verb] = [this.#tables.indexOf(write.table), this.#tables.length, verbOf(write)];
    return verb === 'delete' ? count - index : count + 2 * index + (verb === 'update' ? 1 : 2);
  }

  #rounds(): Turn[][] {
    const isLinked =
      this.#triggers ||
      this.#links.length > 0 ||
      this.#tables.some(({ constraints }) => constraints.uniques.length > 0);
    if (this.#turns.length < 2 || !(isLinked || this.#hasRepeats || this.#mayHaveCascaded)) return [this.#turns];

    const places = 3 * this.#tables.length + 1;
    /** By name, the first time (round × places + place) at which a further use may come. */
    const free = new Map<unknown, { shared: number; sole: number }>();
    const rounds: Turn[][] = [];
    for (const turn of this.#turns) {
      const steps = [
        ...turn.sights.map((sight) => ({ place: 0, uses: this.#usesOfSight(sight) })),
        ...turn.writes.map((write) => ({ place: this.#placeOf(write), uses: this.#usesOfWrite(write) })),
      ];
      let round = 0;
      for (const { place, uses } of steps) {
        for (const { name, isShared } of uses) {
          const time = free.get(name)?.[isShared ? 'shared' : 'sole'] ?? 0;
          round = Math.max(round, Math.ceil((time - place) / places));
        }
      }
      for (const { place, uses } of steps) {
        for (const { name, isShared, gap } of uses) {
          const isRound = gap === 'round' || (gap === 'statement' && this.#deferred.length > 0);
          const time = round * places + (isRound ? places : gap === 'none' ? place : place + 1);
          const { shared = 0, sole = 0 } = free.get(name) ?? {};
          free.set(name, { shared: isShared ? shared : Math.max(shared, time), sole: Math.max(sole, time) });
        }
      }
      (rounds[round] ??= []).push(turn);
    }
    return rounds;
  }

  #usesOfSight({ table, slot }: Sight): Use[] {
    const names = [
      slot,
      ...(this.#triggers === 'any' ? ['trigger'] : []),
      ...(this.#cascadedTo.has(table) ? ['cascade'] : []),
    ];
    return names.map((name) => ({ name, isShared: true, gap: 'none' }));
  }

  #usesOfWrite(write: Write): Use[] {
    const { table, slot, before } = write;
    const { oid, triggers } = table.catalog;
    const uses: Use[] = [{ name: slot, isShared: false, gap: 'statement' }];
    // Rows of one statement meet a BEFORE trigger in their order. Other triggers run once all of them are written.
    if (this.#triggers)
      uses.push({ name: 'trigger', isShared: !triggers, gap: this.#triggers === 'any' ? 'round' : 'none' });
    if (this.#mayHaveCascaded && cascades(write)) uses.push({ name: 'cascade', isShared: false, gap: 'none' });
    else if (this.#mayHaveCascaded && this.#cascadedTo.has(table))
      uses.push({ name: 'cascade', isShared: true, gap: 'statement' });

    for (const { name, columns, reads, isExclusion, hasDistinctNulls } of table.constraints.uniques) {
      if (!table.changes(write, reads)) continue;
      // Two inserts clash in either order.
      if (!columns || isExclusion || !hasDistinctNulls || !isComparable(table, columns))
        uses.push({ name, isShared: !before, gap: 'statement' });
      else uses.push(...valuesOf(write, columns).map((value) => usageOf(`${name} ${value}`, false)));
    }
    for (const [index, link] of this.#links.entries()) {
      const ends = [link.child, link.parent];
      const isByValue = ends.every((end) =>
        this.#tables.every((each) => each.catalog.oid !== end.oid || isComparable(each, end.columns)),
      );
      for (const end of ends) {
        if (end.oid !== oid || !table.changes(write, end.columns)) continue;
        const values = isByValue ? valuesOf(write, end.columns) : [''];
        uses.push(...values.map((value) => usageOf(`${index} ${value}`, end === link.child)));
      }
    }
    return uses;
  }

  /** An event that is tried again begins a new turn. */
  #turnOf(event: object, mayGoOn: (turn: Turn) => boolean): Turn {
    const last = this.#turns.at(-1);
    if (last?.event === event && mayGoOn(last)) return last;
    const turn = { event, sights: [], writes: [] };
    this.#turns.push(turn);
    return turn;
  }
}

type Verb = 'insert' | 'update' | 'delete' | undefined;
const verbOf = ({ before, after }: Write): Verb => (before ? (after ? 'update' : 'delete') : after && 'insert');
const usageOf = (name: string, isShared: boolean): Use => ({ name, isShared, gap: 'statement' });

function cascadesAt({ catalog }: LockedRows, end: 'child' | 'parent'): ForeignKey[] {
  return catalog.foreignKeys.filter((key) => key.cascades && key[end].oid === catalog.oid);
}

function cascades(write: Write): boolean {
  const { table, before } = write;
  return before !== undefined && cascadesAt(table, 'parent').some(({ parent }) => table.changes(write, parent.columns));
}

/** Whether the columns' values can be told apart without Postgres. */
function isComparable(table: LockedRows, names: readonly string[]): boolean {
  return names.every((name) => table.declares(name) && hasCanonical(table.catalog.columns.get(name)!));
}

/** What the columns held before and after a write. A value with a null in it has to do with no other. */
function valuesOf({ table, before, after }: Write, names: readonly string[]): string[] {
  const valueOf = (image: Image) => {
    const parts = names.map((name) => {
      const text = table.textOf(image, name);
      return text === null ? null : canonicalOf(table.catalog.columns.get(name)!)(text);
    });
    return parts.includes(null) ? [] : [parts.join()];
  };
  return [before, after].flatMap((image) => (image ? valueOf(image) : []));
}
