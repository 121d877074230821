import { jest } from '@jest/globals';
import { SqlSession } from '../../core/postgres/sql-session.ts';
import { afterTest } from './after-test.ts';

class Transaction {
  readonly statements: string[] = [];
  /** The longest chain of statements of which each was sent after the answer to the one before. */
  roundTrips = 0;
  answered = 0;

  has(text: string): boolean {
    return this.statements.some((statement) => statement.includes(text));
  }

  /** A careful batch asks the inbox before it turns to its state. */
  get way(): 'careful' | 'optimistic' | 'remembering' {
    if (this.has('lock_timeout')) return 'remembering';
    const placeOf = (pattern: RegExp) => this.statements.findIndex((statement) => pattern.test(statement));
    const asked = placeOf(/FROM pin_stream\.inbox WHERE/);
    return asked >= 0 && asked < placeOf(/ AS stored/) ? 'careful' : 'optimistic';
  }

  get label(): string {
    return this.has('; COMMIT') ? this.way : `${this.way} failed`;
  }
}

/** Until the test ends, notes what this process sends to Postgres. The result takes the batches since its last call. */
export function watchBatches(): () => Transaction[] {
  const transactions = new Map<SqlSession, Transaction>();
  // oxlint-disable-next-line typescript/unbound-method -- it is called with its session
  const { query } = SqlSession.prototype;
  const spy = jest.spyOn(SqlSession.prototype, 'query').mockImplementation(function (this: SqlSession, text, values) {
    const own = transactions.get(this) ?? transactions.set(this, new Transaction()).get(this)!;
    const trip = own.answered + 1;
    own.statements.push(text);
    own.roundTrips = Math.max(own.roundTrips, trip);
    const answer = query.call(this, text, values);
    answer.then(
      () => (own.answered = Math.max(own.answered, trip)),
      () => {},
    );
    return answer;
  });
  afterTest(() => spy.mockRestore());
  return () => {
    const batches = [...transactions.values()].filter((each) => each.has('AS epoch'));
    transactions.clear();
    return batches;
  };
}
