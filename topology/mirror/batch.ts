/** One batch of a mirror: what each event would do to the table, and what it must wait for. */
import type { Sql } from '../../core/postgres/database.ts';
import type { StreamEvent } from '../../core/event.ts';
import { SplitError } from '../../core/failure.ts';
import type { LoadedState } from '../../state/state.ts';
import { Journal } from '../../state/tables/journal.ts';
import type { LockedRows } from '../../state/tables/locked-rows.ts';
import { isFault, isRowChange, isSweep, type Change, type RowChange, type Sweep } from './change.ts';
import { ForeignKeys } from './foreign-keys.ts';
import { moveName, Moves } from './moves.ts';
import { WHOLE, type Notes } from './notes.ts';
import type { Relation, Step, Wait } from './relation.ts';
import { offsetIn, SourceRows } from './source-rows.ts';
import type { Target, TextRow } from './target.ts';
import { planEmptying, type Emptying } from './truncation.ts';
import { UniqueValues } from './unique-values.ts';

/** What an event comes to. `write` makes it so. */
export type Plan =
  | { readonly fault: string }
  | { readonly wait: Wait }
  | {
      readonly outcome: string;
      readonly write?: () => void;
      readonly creates?: readonly string[];
      /** Which of its key's earlier events it makes needless: all, or those whose changes are noted. */
      readonly supersedes?: boolean | 'waiting';
      /** Rows have had to stay for their children. */
      readonly sweep?: Sweep | undefined;
    };

interface Place {
  readonly offset: number;
  readonly time: number;
}

const NO_OP = { outcome: 'no-op' };
const STALE = { outcome: 'skipped-stale' };

const placeOf = ({ messageId, time }: StreamEvent): Place => ({ offset: offsetIn(messageId), time: time.getTime() });

export class MirrorBatch implements LoadedState<Plan, () => void, StreamEvent> {
  readonly #target: Target;
  readonly #changes: ReadonlyMap<StreamEvent, Change>;
  readonly #locked: LockedRows;
  readonly #notes: Notes;
  readonly #journal: Journal;
  readonly #uniques: UniqueValues;
  readonly #relations: readonly Relation[];
  readonly #moves: Moves;
  readonly #source: SourceRows;
  #tried: { readonly id: string; readonly change: RowChange } | undefined;
  #truncatedAt: Place | undefined;
  #emptying: Emptying | undefined;
  #finish: (() => Promise<void>) | undefined;

  constructor(target: Target, changes: ReadonlyMap<StreamEvent, Change>, locked: LockedRows, notes: Notes, sql: Sql) {
    this.#target = target;
    this.#changes = changes;
    this.#locked = locked;
    this.#notes = notes;
    this.#journal = new Journal([locked], sql, changes.size);
    this.#uniques = new UniqueValues(target, sql, locked.constraints.uniques);
    this.#relations = [new ForeignKeys(target, sql), this.#uniques].filter(({ isEmpty }) => !isEmpty);
    this.#moves = new Moves(notes);
    this.#source = new SourceRows(target, notes, this.#moves);
  }

  /** Reads what it needs beside the locked rows. */
  async load(sql: Sql, keys: readonly string[]): Promise<this> {
    const notes = this.#notes;
    const [only] = this.#changes.size === 1 ? this.#changes.values() : [];
    if (only === 'truncation' || (isSweep(only) && only.sweeps === null))
      this.#emptying = await planEmptying(sql, this.#target, notes.mirror, only === 'truncation' ? only : 'sweep');
    await notes.read([...new Set([WHOLE, ...keys, ...keys.map((key) => this.#storedKey(key))])]);
    const changes = [...this.#changes.values()].filter(isRowChange);
    const noted = keys.flatMap((key) => notes.of<RowChange>(key, 'aside').map(([, change]) => change));
    await notes.read([...changes, ...noted].flatMap(({ move }) => (move ? moveName(move) : [])));
    this.#source.readFields();
    this.#truncatedAt = notes.of<Place>(WHOLE, 'truncated')[0]?.[1];
    const steps = this.#relations.length > 0 ? this.#likelySteps() : [];
    await Promise.all(this.#relations.map((relation) => relation.read(steps)));
    return this;
  }

  /** Each event's step from the stored row, and from what the events before it would leave. */
  #likelySteps(): Step[] {
    const rows = new Map<string, TextRow | undefined>();
    return [...this.#changes].flatMap(([event, change]) => {
      const key = isRowChange(change) ? change.key : isSweep(change) && change.sweeps;
      if (typeof key !== 'string') return [];
      const stored = this.#rowOf(key);
      if (!isRowChange(change)) return { key, before: stored, after: undefined };
      const after = this.#source.fold(rows.has(key) ? rows.get(key) : this.#rowBefore(key, event), change);
      const steps = (rows.has(key) ? [stored, rows.get(key)] : [stored]).map((before) => ({ key, before, after }));
      rows.set(key, after);
      return steps;
    });
  }

  read(event: StreamEvent): Plan {
    this.#noteTried();
    const change = this.#changes.get(event)!;
    if (change === 'message') return { outcome: 'skipped-ignored' };
    if (isSweep(change)) return change.sweeps === null ? this.#empty() : this.#sweep(change.sweeps, event);
    if (isFault(change)) return change;
    const last = this.#truncatedAt;
    if (last && placeOf(event).offset <= last.offset && placeOf(event).time <= last.time) return STALE;
    if (change === 'truncation') return this.#empty(placeOf(event));

    const known = this.#rowBefore(change.key, event);
    // With no row to hand to the new key, it is a deletion like any other.
    const noted = change.values || known ? change : { ...change, move: undefined };
    if (change.isDebezium) this.#tried = { id: event.messageId, change: noted };
    // Keeping it then uses up its note of the move too.
    if (change.move) this.#noteTried();
    return change.values ? this.#put(change, known, event) : this.#delete(change, known, event);
  }

  keep(write: () => void, { messageId }: StreamEvent): void {
    if (this.#tried?.id === messageId) this.#tried = undefined;
    write();
  }

  /** An event that was read and not kept has been set aside. */
  #noteTried(): void {
    if (this.#tried) this.#notes.set(this.#tried.change.key, 'aside', this.#tried.id, this.#tried.change);
    this.#tried = undefined;
  }

  async save(): Promise<void> {
    this.#noteTried();
    await this.#finish?.();
    await Promise.all([this.#journal.save(), this.#notes.save()]);
  }

  #put(change: RowChange, known: TextRow | undefined, event: StreamEvent): Plan {
    const { key, unchanged, move, isDebezium } = change;
    const [before, wanted] = [this.#rowOf(key), this.#source.fold(known, change)!];
    const origin = move ?? this.#source.moveInto(key, event);
    const lack =
      this.#source.lackOf(wanted, unchanged, origin) ??
      this.#source.doubtOf(wanted, change, before ? undefined : origin);
    if (lack) return { wait: lack };
    const fixed = before && this.#target.identities.find((name) => (wanted[name] ?? before[name]) !== before[name]);
    if (fixed) return { fault: `${fixed} has changed, which Postgres does not allow: make it GENERATED BY DEFAULT.` };
    const step = { key, before, after: known === before ? wanted : { ...before, ...wanted } };
    const wait = this.#waitOf(step);
    if (wait) return { wait };
    return {
      outcome: before ? 'updated' : 'created',
      creates: this.#createdBy(step),
      supersedes: this.#passes(key, event, unchanged.length === 0),
      write: () => {
        if (!isDebezium) this.#source.noteFields(change.values!);
        this.#write(step, event);
      },
    };
  }

  /**
   * The new key of a row may need its large values and its unique ones, and its children may need the new key. So the old
   * one does not wait for them.
   */
  #delete({ key, move }: RowChange, known: TextRow | undefined, event: StreamEvent): Plan {
    const origin = move && this.#source.moveInto(key, event);
    const unchanged = origin && !this.#moves.noteOf(origin) && this.#source.asides(key, event).at(-1)![1].unchanged;
    const lack = known && unchanged && this.#source.lackOf(known, unchanged, origin);
    if (lack) return { wait: lack };
    const before = this.#rowOf(key);
    const wait = this.#waitOf({ key, before, after: undefined });
    if (wait && !(move && known)) return { wait };
    const step = { key, before, after: wait && this.#uniques.vacated(before!, key) };
    return {
      outcome: before ? 'deleted' : 'no-op',
      creates: [...this.#createdBy(step), ...(move ? [moveName(move)] : [])],
      supersedes: this.#passes(key, event, !move),
      sweep: wait && { sweeps: key },
      write: () => {
        this.#write(step, event);
        if (wait) this.#notes.set(key, 'doomed', 'moved', true);
        if (move) this.#moves.note(move, event.messageId, known);
      },
    };
  }

  /** Nothing passes the old half of a change of key, since the new half counts on it. */
  #passes(key: string, event: StreamEvent, needsNoValues: boolean): boolean | 'waiting' {
    return (
      !this.#source.asides(key, event).some(([, { move, values }]) => move && !values) && (needsNoValues || 'waiting')
    );
  }

  #sweep(key: string, event: StreamEvent): Plan {
    if (!this.#isDoomed(key)) return NO_OP;
    const step = { key, before: this.#rowOf(key), after: undefined };
    const wait = this.#waitOf(step);
    return wait
      ? { wait }
      : { outcome: 'deleted', creates: this.#createdBy(step), write: () => this.#write(step, event, false) };
  }

  /** A truncation at `place`, or a sweep of the rows that one has left. */
  #empty(place?: Place): Plan {
    const { catalog, options } = this.#target;
    const { free = 1, held = 0 } = this.#emptying ?? {};
    if (!place && free === 0 && held === 0) return NO_OP;
    if (!place && free === 0) {
      const reason = `${options.table} was truncated, and other rows still refer to ${held} of its rows.`;
      const own = catalog.foreignKeys.find(({ parent }) => parent.oid === catalog.oid)!;
      return { wait: { waitFor: `truncation of a child of ${own.parent.table}`, code: 'CHILDREN_REMAIN', reason } };
    }
    return {
      outcome: place ? 'truncated' : 'deleted',
      creates: catalog.foreignKeys.flatMap(({ child, parent }) =>
        child.oid === catalog.oid ? `truncation of a child of ${parent.table}` : [],
      ),
      ...(place && { supersedes: true }),
      sweep: held > 0 ? { sweeps: null } : undefined,
      write: () => {
        this.#finish = () => this.#emptying?.run() ?? Promise.reject(new SplitError());
        if (place) this.#notes.set(WHOLE, 'truncated', '', place);
      },
    };
  }

  #waitOf(step: Step): Wait | undefined {
    return this.#relations.reduce<Wait | undefined>((wait, relation) => wait ?? relation.waitOf(step), undefined);
  }

  #createdBy(step: Step): string[] {
    return this.#relations.flatMap((relation) => relation.createdBy(step));
  }

  #write(step: Step, event: StreamEvent, passesAsides = true): void {
    const { key, after } = step;
    this.#notes.set(this.#storedKey(key), 'doomed', 'truncated', null);
    this.#notes.set(key, 'doomed', 'moved', null);
    for (const [id, { move, values }] of passesAsides ? this.#source.asides(key, event, true) : []) {
      this.#notes.set(key, 'aside', id, null);
      if (move && values) this.#moves.use(move, id);
    }
    for (const relation of this.#relations) relation.keep(step);
    this.#journal.keep(this.#locked, key, after ?? null, event);
  }

  /** The source's row just before the event, as far as it is known. */
  #rowBefore(key: string, event: StreamEvent): TextRow | undefined {
    const stored = this.#isDoomed(key) ? undefined : this.#rowOf(key);
    return this.#source.asides(key, event).reduce((row, [, change]) => this.#source.fold(row, change), stored);
  }

  #isDoomed(key: string): boolean {
    return this.#notes.of(key, 'doomed').length + this.#notes.of(this.#storedKey(key), 'doomed').length > 0;
  }

  #rowOf(key: string): TextRow | undefined {
    return this.#locked.slotOf(key).row as TextRow | undefined;
  }

  /** As Postgres spells it, and so a truncation's notes. */
  #storedKey(key: string): string {
    return this.#locked.slotOf(key).image?.key ?? key;
  }
}
