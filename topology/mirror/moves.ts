/** A change of key is two events. The old key's notes the row, for the large values that the new key's leaves out. */
import { digest } from '../../core/digest.ts';
import type { Move } from './change.ts';
import type { Notes } from './notes.ts';
import type { TextRow } from './target.ts';

/** Without an `lsn`, the two halves of a change of key are known by having been written at about one time. */
const MOVE_MS = 10_000;

interface MovedNote extends Move {
  /** Absent if the new half came first, and did without. */
  readonly row?: TextRow;
  /** The columns that an earlier note of these two keys has other values for. */
  readonly disputed?: readonly string[];
  /** One that is known only by its time must not serve a second change. */
  readonly isUsed?: boolean;
}

export const moveName = ({ from, to }: Move) => `change of key ${digest(JSON.stringify([from, to]))}`;

export class Moves {
  readonly #notes: Notes;

  constructor(notes: Notes) {
    this.#notes = notes;
  }

  /** What the old half has noted, once it is handled. */
  noteOf(move: Move): MovedNote | undefined {
    return this.#near(move).find(([, { isUsed }]) => !isUsed)?.[1];
  }

  /**
   * When a change is sent again, its old key may be gone, or another row's by now. Only an `lsn` tells that from a second
   * change between the same keys. Without one, a value on which the two differ is not known.
   */
  note(move: Move, id: string, known: TextRow | undefined): void {
    if (move.lsn) return this.noteOf(move) ? undefined : this.#set(move.lsn, { ...move, row: known ?? {} });
    const earlier = this.#all(move).flatMap(([, note]) => (note.row ? note : []));
    const row = { ...(known ?? earlier.at(-1)?.row) };
    const disputed = new Set(earlier.flatMap((note) => note.disputed ?? []));
    for (const [name, value] of earlier.flatMap((note) => Object.entries(note.row!))) {
      if (value !== row[name]) disputed.add(name);
      // A null that may stand for a large value is in doubt if any of them is large.
      if ((value?.length ?? 0) > (row[name]?.length ?? 0)) row[name] = value;
    }
    const [owed] = this.#near(move).find(([, note]) => !note.row) ?? [];
    this.#set(owed ?? id, { ...move, row, disputed: [...disputed], isUsed: owed !== undefined });
  }

  /** The new half, the event `id`, is written or passed. */
  use(move: Move, id: string): void {
    const [name = id, note = move] = this.#near(move).find(([, { isUsed }]) => !isUsed) ?? [];
    if (!move.lsn) this.#set(name, { ...note, isUsed: true });
  }

  /** Oldest first. */
  #all(move: Move): [name: string, MovedNote][] {
    const notes = this.#notes.of<MovedNote>(moveName(move), 'moved').filter(([, { lsn }]) => lsn === move.lsn);
    return notes.sort(([a, { time }], [b, other]) => time - other.time || a.localeCompare(b, 'en', { numeric: true }));
  }

  #near(move: Move): [name: string, MovedNote][] {
    return this.#all(move).filter(([, { time }]) => move.lsn || Math.abs(time - move.time) <= MOVE_MS);
  }

  #set(name: string, note: MovedNote): void {
    this.#notes.set(moveName(note), 'moved', name, note);
  }
}
