/**
 * A schema with empty twins of the engine's tables and a topology's own, and a database whose statements go there.
 * A transaction holds an advisory lock for as long as the schema is in use, so one that is free was left by a kill.
 */
import { randomBytes } from 'node:crypto';
import { UsageError } from '../../core/errors.ts';
import { isForbidden } from '../../core/failure.ts';
import { Database, type DatabaseLimits, type Sql } from '../../core/postgres/database.ts';
import type { Secret } from '../../core/secret.ts';
import type { Target } from './targets.ts';

const PREFIX = 'pin_stream_rebuild_';

export class Scratch {
  readonly schema = PREFIX + randomBytes(6).toString('hex');
  readonly database: Database;
  readonly #live: Database;
  readonly #targets: readonly Target[];
  readonly #released = Promise.withResolvers<void>();
  #holder: { readonly sql: Sql; readonly ended: Promise<unknown> } | undefined;

  constructor(live: Database, url: Secret, targets: readonly Target[]) {
    this.#live = live;
    this.#targets = targets;
    const twins = targets.flatMap((target) =>
      target.declarations.map(({ quoted }) => [quoted, this.twinOf(target)] as const),
    );
    this.database = new ScratchDatabase(url, live.limits, this.schema, new Map(twins));
  }

  twinOf({ catalog }: Target): string {
    return `${this.schema}.table_${catalog.oid}`;
  }

  async create(): Promise<void> {
    const held = Promise.withResolvers<Sql>();
    const ended = this.#live
      .longTransaction(async (sql) => {
        await sql.query(`SELECT pg_advisory_xact_lock(hashtextextended('${this.schema}', 0));
          SET LOCAL idle_in_transaction_session_timeout = 0`);
        held.resolve(sql);
        await this.#released.promise;
      })
      .catch(held.reject);
    this.#holder = { sql: await held.promise, ended };
    await this.#dropAbandoned();
    await this.#live
      .longTransaction((sql) => this.#createTwins(sql))
      .catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        throw new UsageError(`A rebuild needs a login that may create a schema and read the tables: ${error.message}.`);
      });
  }

  /** A crash of Postgres empties unlogged tables without a word. It ends every transaction too. */
  async confirm(): Promise<void> {
    await this.#holder!.sql.query('SHOW server_version').catch((cause: unknown) => {
      throw new Error('The scratch tables may have been lost', { cause });
    });
  }

  /** What cannot be dropped now is left to the next run. */
  async drop(): Promise<void> {
    await this.database.close();
    await this.#live.longTransaction((sql) => sql.query(`DROP SCHEMA ${this.schema} CASCADE`)).catch(() => {});
    this.#released.resolve();
    await this.#holder?.ended;
  }

  async #dropAbandoned(): Promise<void> {
    const schemas = await this.#live.query<{ name: string }>(
      `SELECT nspname AS name FROM pg_namespace WHERE nspname ~ '^${PREFIX}[0-9a-f]{12}$' AND pg_has_role(nspowner, 'USAGE')`,
    );
    for (const { name } of schemas) {
      await this.#live.longTransaction(async (sql) => {
        const free = await sql.query('SELECT WHERE pg_try_advisory_xact_lock(hashtextextended($1, 0))', [name]);
        if (free.length > 0) await sql.query(`DROP SCHEMA IF EXISTS ${name} CASCADE`);
      });
    }
  }

  async #createTwins(sql: Sql): Promise<void> {
    const { schema } = this;
    const targets = this.#targets;
    const runEach = async (query: string, values: unknown[]) => {
      for (const { statement } of await sql.query<{ statement: string }>(query, values)) await sql.query(statement);
    };
    await sql.query(`CREATE SCHEMA ${schema}; CREATE SEQUENCE ${schema}.serial`);
    await runEach(
      `SELECT format('CREATE UNLOGGED TABLE %s.%I (LIKE pin_stream.%2$I INCLUDING ALL)', $1::text, tablename) AS statement
       FROM pg_tables WHERE schemaname = 'pin_stream'
       UNION ALL
       SELECT replace(pg_get_functiondef(oid), 'pin_stream.', $1 || '.') FROM pg_proc
       WHERE pronamespace = 'pin_stream'::regnamespace AND proname LIKE '%heads' AND proretset`,
      [schema],
    );
    for (const target of targets)
      await sql.query(`CREATE UNLOGGED TABLE ${this.twinOf(target)} (LIKE ${target.quoted} INCLUDING ALL)`);
    // LIKE leaves out triggers and foreign keys, and shares a serial's sequence. A key to any other table is left to the write.
    await runEach(
      `WITH twins AS (SELECT * FROM unnest($1::oid[], $2::text[]) AS given (live, twin))
       SELECT replace(pg_get_triggerdef(pg_trigger.oid), format(' ON %s.%I ', relnamespace::regnamespace, relname), format(' ON %s ', twin)) AS statement
       FROM twins JOIN pg_trigger ON tgrelid = live JOIN pg_class ON pg_class.oid = live
       WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & 28 <> 0
       UNION ALL
       SELECT format('ALTER TABLE %s ADD %s', child.twin,
         replace(pg_get_constraintdef(oid), format(' REFERENCES %s(', confrelid::regclass), format(' REFERENCES %s(', parent.twin)))
       FROM pg_constraint JOIN twins AS child ON child.live = conrelid JOIN twins AS parent ON parent.live = confrelid
       WHERE contype = 'f' AND conparentid = 0
       UNION ALL
       SELECT format('ALTER TABLE %s ALTER %I SET DEFAULT %s', twin, attname,
         regexp_replace(expression, 'nextval[(]''[^)]*''::regclass[)]', format('nextval(%L)', $3::text), 'g'))
       FROM twins JOIN pg_attrdef ON adrelid = live JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
         pg_get_expr(adbin, adrelid) AS expression
       WHERE expression LIKE '%nextval(%'`,
      [targets.map(({ catalog }) => catalog.oid), targets.map((target) => this.twinOf(target)), `${schema}.serial`],
    );
  }
}

/** No transaction commits that has so much as read a table outside the schema, as a trigger or a default might. */
class ScratchDatabase extends Database {
  readonly #schema: string;
  readonly #twins: ReadonlyMap<string, string>;

  constructor(url: Secret, limits: DatabaseLimits, schema: string, twins: ReadonlyMap<string, string>) {
    super(url, limits);
    this.#schema = schema;
    this.#twins = twins;
  }

  override query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.transaction((sql) => sql.query<Row>(text, values));
  }

  override transaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return super.transaction((sql) => this.#confined(sql, work));
  }

  override atOnce<Result>(send: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.transaction(send);
  }

  override longTransaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return super.longTransaction((sql) => this.#confined(sql, work));
  }

  async #confined<Result>(sql: Sql, work: (sql: Sql) => Promise<Result>): Promise<Result> {
    const result = await work({ query: (text, values) => sql.query(this.#redirected(text), values) });
    const [outside] = await sql.query<{ name: string }>(
      `SELECT relation::regclass::text AS name FROM pg_locks WHERE pid = pg_backend_pid() AND (
         SELECT relkind IN ('r', 'p', 'f', 'm') AND relnamespace::regnamespace::text NOT IN ($1, 'pg_catalog')
         FROM pg_class WHERE oid = relation
       ) LIMIT 1`,
      [this.#schema],
    );
    if (!outside) return result;
    throw new UsageError(
      `The rebuild has stopped, and nothing was changed: a trigger or a default uses ${outside.name}, whose past the topics do not hold.`,
    );
  }

  #redirected(text: string): string {
    return text
      .replace(/(?<!")\bpin_stream\./g, `${this.#schema}.`)
      .replace(
        /(?<=(?:(?<!DISTINCT )FROM|INTO|UPDATE|JOIN)\s+)(?:\.?(?:"[^"]*")+)+/g,
        (name) => this.#twins.get(name) ?? name,
      );
  }
}
