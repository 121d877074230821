import type { Sql } from '../../index.ts';
import type { User } from '../model/user.ts';

const heldPhone = (user: User | undefined) => (user && user.status !== 'Archived' ? user.phone_number : undefined);

/** Who holds which phone within one batch. Every user who is not Archived holds theirs. */
export class PhoneBook {
  readonly #sql: Sql;
  /** As the database has it, and as the batch has left it: by phone, the holder's id. */
  readonly #stored: Map<string, string>;
  readonly #current: Map<string, string>;

  private constructor(sql: Sql, stored: Map<string, string>) {
    this.#sql = sql;
    this.#stored = stored;
    this.#current = new Map(stored);
  }

  /** Holders outside the batch are not locked: if another writer takes a phone first, the unique index says so. */
  static async load(sql: Sql, lockedUsers: Iterable<User>, claimed: Iterable<string | null>): Promise<PhoneBook> {
    const stored = new Map<string, string>();
    for (const user of lockedUsers) if (user.status !== 'Archived') stored.set(user.phone_number, user.id);
    const unknown = [...new Set(claimed)].filter((phone) => phone !== null && !stored.has(phone));
    if (unknown.length > 0) {
      const holders = await sql.query<{ id: string; phone_number: string }>(
        `SELECT id, phone_number FROM identity.users WHERE phone_number = ANY($1::text[]) AND status <> 'Archived'`,
        [unknown],
      );
      for (const { id, phone_number } of holders) stored.set(phone_number, id);
    }
    return new PhoneBook(sql, stored);
  }

  holderOf(phone: string): string | undefined {
    return this.#current.get(phone);
  }

  keep(before: User | undefined, after: User): void {
    const [released, held] = [heldPhone(before), heldPhone(after)];
    if (released === held) return;
    if (released !== undefined) this.#current.delete(released);
    if (held !== undefined) this.#current.set(held, after.id);
  }

  /** The unique index is checked row by row, so a phone that changes hands is first taken from its old holder. */
  async freeHandedOver(): Promise<void> {
    const formerHolders = [...this.#stored]
      .filter(([phone, id]) => (this.#current.get(phone) ?? id) !== id)
      .map(([, id]) => id);
    if (formerHolders.length === 0) return;
    await this.#sql.query(`UPDATE identity.users SET phone_number = id::text WHERE id = ANY($1::uuid[])`, [
      formerHolders,
    ]);
  }
}
