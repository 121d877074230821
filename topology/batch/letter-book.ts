import type { Details } from '../../operators/decision.ts';
import type { LetterChanges } from '../../sinks/postgres.ts';
import type { Failure, KnownLetter, LetterStatus } from '../../state/dead-letters.ts';
import { storable, toRecordRow } from '../../state/stored-record.ts';
import type { Entry } from './entry.ts';
import { isAbove } from './recall.ts';

interface Letter extends Omit<KnownLetter, 'status'> {
  status: LetterStatus;
  /** Its record, decoded, if it may be tried again in this batch. */
  entry?: Entry;
}

const MAX_REASON_LENGTH = 500;

/** The dead letters of a batch's events and keys, as the batch changes them in memory. */
export class LetterBook {
  readonly #byId = new Map<string, Letter>();
  readonly #byOffset = new Map<number, Letter[]>();
  readonly #byKey = new Map<string | null, Letter[]>();
  readonly #failures = new Map<string, Failure>();
  readonly #closed = new Set<Letter>();

  constructor(known: readonly KnownLetter[]) {
    for (const letter of known) this.#add({ ...letter });
  }

  /** Makes a letter's entry known, so that its aggregate's creation brings it back. */
  enter(entry: Entry): void {
    const letter = this.#letterOf(entry);
    if (letter) letter.entry = entry;
  }

  isDiscarded(entry: Entry): boolean {
    return this.#letterOf(entry)?.status === 'discarded';
  }

  /** The entries of the aggregate's open letters that have a higher version. */
  above(entry: Entry): Entry[] {
    return this.#openFor(entry).flatMap((letter) =>
      isAbove(letter.version, entry.version) ? (letter.entry ?? []) : [],
    );
  }

  fail(entry: Entry, code: string, reason: string, details: Details | undefined): void {
    const { id, fingerprint, version, record } = entry;
    const labels = entry.labels();
    const letter =
      this.#letterOf(entry) ??
      this.#add({ id, fingerprint, offset: record.offset, key: labels.key, version, status: 'open' });
    letter.status = 'open';
    if (entry.event && !entry.item.condemned) letter.entry = entry;
    this.#closed.delete(letter);
    this.#failures.set(letter.id, {
      // A letter keeps the record of its first failure.
      ...(this.#failures.get(letter.id) ?? { id: letter.id, fingerprint, ...labels, ...toRecordRow(record) }),
      code: storable(code),
      reason: reason.slice(0, MAX_REASON_LENGTH).replaceAll('\0', ''),
      details:
        details &&
        Object.fromEntries(Object.entries(details).map(([name, value]) => [storable(name), storableValue(value)])),
    });
  }

  /** The event has been handled, so its own letter is done with. */
  close(entry: Entry, status: 'resolved' | 'superseded'): void {
    const letter = this.#letterOf(entry);
    if (letter?.status === 'open') this.#close(letter, status);
  }

  /** Closes the aggregate's letters that this snapshot has overtaken. */
  supersede(snapshot: Entry): void {
    for (const letter of this.#openFor(snapshot)) {
      if (letter.version !== null && snapshot.version !== null && letter.version <= snapshot.version)
        this.#close(letter, 'superseded');
    }
  }

  changes(): LetterChanges {
    return { failed: [...this.#failures.values()], closed: [...this.#closed] };
  }

  /** A record that could not be decoded then, and can now, has another id but the same fingerprint. */
  #letterOf(entry: Entry): Letter | undefined {
    if (this.#byId.size === 0) return undefined;
    return (
      this.#byId.get(entry.id) ??
      this.#byOffset.get(entry.record.offset)?.find(({ fingerprint }) => fingerprint === entry.fingerprint)
    );
  }

  #openFor(entry: Entry): Letter[] {
    return this.#byId.size === 0 ? [] : (this.#byKey.get(entry.key) ?? []).filter(({ status }) => status === 'open');
  }

  #add(letter: Letter): Letter {
    this.#byId.set(letter.id, letter);
    append(this.#byOffset, letter.offset, letter);
    append(this.#byKey, letter.key, letter);
    return letter;
  }

  #close(letter: Letter, status: LetterStatus): void {
    letter.status = status;
    this.#closed.add(letter);
  }
}

function append<Key>(index: Map<Key, Letter[]>, key: Key, letter: Letter): void {
  if (!index.get(key)?.push(letter)) index.set(key, [letter]);
}

function storableValue(value: Details[string]): Details[string] {
  return typeof value === 'string' ? storable(value) : value;
}
