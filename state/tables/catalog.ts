/** What Postgres's catalog says about one table. */
import type { Sql } from '../../core/postgres/database.ts';

/** Domains and arrays are peeled off down to its `base` type. */
export interface FoundColumn {
  readonly name: string;
  /** As it would be declared in SQL. */
  readonly type: string;
  /** `text` stands for every type of strings, and `enum` for every enum. */
  readonly base: string;
  /** The name of `base` in the catalog, such as `int4`, `citext` or `mood`. */
  readonly baseName: string;
  /** `schema.name` of the type under its domains, which is an array type if `isArray`. */
  readonly plainType: string;
  /** Postgres's code for a length or a precision; -1 if there is none. */
  readonly modifier: number;
  readonly labels: readonly string[];
  readonly isArray: boolean;
  readonly isDomain: boolean;
  /** Whether the type that the declaration names is the column's, or one that it is built on. */
  readonly isNamed: boolean;
  readonly isShortDomain: boolean;
  readonly isNotNull: boolean;
  /** Whether Postgres fills it in where an INSERT leaves it out. */
  readonly hasDefault: boolean;
  /** The column's own default, in SQL. */
  readonly default: string | null;
  /** Whether only Postgres may write it, from an expression or a sequence. */
  readonly generated: 'expression' | 'identity' | null;
  /** Whether two of its strings are equal only if their bytes are. */
  readonly comparesBytes: boolean;
}

/** A unique index or an exclusion constraint. */
export interface UniqueIndex {
  readonly name: string;
  readonly isPrimary: boolean;
  readonly isExclusion: boolean;
  readonly hasDistinctNulls: boolean;
  /** Its key in SQL, part by part. */
  readonly parts: readonly string[];
  /** The same as names of columns; null unless all parts are. */
  readonly columns: readonly string[] | null;
  /** Null unless it covers only some rows. */
  readonly condition: string | null;
  /** Each column that its key or its condition reads. */
  readonly reads: readonly string[];
}

/** `table` is ready for SQL. */
interface End {
  readonly oid: number;
  readonly table: string;
  readonly columns: readonly string[];
}

export interface ForeignKey {
  readonly name: string;
  readonly child: End;
  readonly parent: End;
  /** Whether a change of the parent changes its children. */
  readonly cascades: boolean;
  readonly cascadesUpdates: boolean;
}

export interface Catalog {
  /** Changes with the table's definition. It is null, and there are no columns, if the table does not exist. */
  readonly stamp: string | null;
  readonly oid: number;
  readonly columns: ReadonlyMap<string, FoundColumn>;
  readonly uniques: readonly UniqueIndex[];
  /** Those from it, and those to it. */
  readonly foreignKeys: readonly ForeignKey[];
  /** Each CHECK in SQL, with the columns that it reads. */
  readonly checks: readonly { readonly condition: string; readonly reads: readonly string[] }[];
  /** The constraints that wait for the commit, ready for SQL. */
  readonly deferred: readonly string[];
  /** `before` if all run before each row. A view or a rule counts as `any`, since it may lead anywhere. */
  readonly triggers: 'before' | 'any' | null;
  /** Whether row-level security holds for this login. */
  readonly hasPolicies: boolean;
  /** Whether something that is not listed here may judge any column: a partition's constraint, for one. */
  readonly hasOtherChecks: boolean;
  readonly isTable: boolean;
  /** Whether this login may read `ctid` and `xmin`, which a grant on some columns does not allow. */
  readonly showsVersions: boolean;
}

const COLUMNS = `WITH RECURSIVE layer AS (
  SELECT attnum, atttypid AS oid, atttypid AS plain, atttypmod AS modifier, ARRAY[atttypid] AS oids,
    false AS is_array, false AS is_domain, false AS is_short, attnotnull AS not_null, atthasdef OR attidentity <> '' AS has_default
  FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attnum, inside, CASE WHEN typtype = 'd' AND NOT is_array THEN inside ELSE plain END, greatest(modifier, typtypmod), oids || inside,
    is_array OR typtype <> 'd', is_domain OR typtype = 'd', is_short OR typtypmod >= 0,
    not_null OR typnotnull AND NOT is_array, has_default OR typdefault IS NOT NULL AND NOT is_array
  FROM layer JOIN pg_type USING (oid), LATERAL (SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END) AS next (inside)
  WHERE typtype = 'd' OR typcategory = 'A'
)
SELECT attname AS name, format_type(atttypid, atttypmod) AS type, typname AS "baseName", modifier,
  CASE WHEN typcategory = 'S' OR typname = 'char' THEN 'text' WHEN typtype = 'e' THEN 'enum'
    WHEN typcategory = 'N' OR typname = 'bool' THEN format_type(layer.oid, NULL) ELSE typname::text END AS base,
  (SELECT nspname || '.' || own.typname FROM pg_type AS own JOIN pg_namespace ON pg_namespace.oid = own.typnamespace WHERE own.oid = plain) AS "plainType",
  ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = layer.oid ORDER BY enumsortorder) AS labels,
  is_array AS "isArray", is_domain AS "isDomain", is_short AS "isShortDomain", not_null AS "isNotNull", has_default AS "hasDefault",
  coalesce(to_regtype($2::jsonb->>attname::text) = ANY(oids), false) AS "isNamed",
  (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = layer.attnum) AS default,
  CASE WHEN attgenerated <> '' THEN 'expression' WHEN attidentity = 'a' THEN 'identity' END AS generated,
  typname IN ('text', 'varchar') AND (SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation) AS "comparesBytes"
FROM layer JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = to_regclass($1) AND pg_attribute.attnum = layer.attnum
WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY layer.attnum`;

const namesOf = (table: string, numbers: string) => `ARRAY(
  SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = ${table} AND attnum = number)
  FROM unnest(${numbers}) WITH ORDINALITY AS listed (number, place) ORDER BY place)`;
const endOf = (table: string, numbers: string) =>
  `json_build_object('oid', ${table}::bigint, 'table', ${table}::regclass::text, 'columns', ${namesOf(table, numbers)})`;

/** A row of the catalog gets a new `xmin` whenever a statement changes it. A foreign key has triggers at both ends. */
const STAMP = `concat(own.oid, row_security_active(own.oid), own.xmin,
  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = own.oid AND attnum > 0),
  ARRAY(SELECT xmin FROM pg_enum WHERE enumtypid = ANY(ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = own.oid))),
  ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = own.oid),
  ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = own.oid),
  ARRAY(SELECT xmin FROM pg_index WHERE indrelid = own.oid))`;
const OWN = 'FROM pg_class AS own WHERE own.oid = to_regclass($1)';

const TABLE = `WITH RECURSIVE family AS (
  SELECT to_regclass($1)::oid AS member UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = member
)
SELECT ${STAMP} AS stamp, own.oid, relkind IN ('r', 'p') AS "isTable", row_security_active(own.oid) AS "hasPolicies",
  has_table_privilege(own.oid, 'SELECT') AS "showsVersions",
  relhassubclass OR relispartition OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = own.oid AND contype = 'c' AND 0 = ANY(conkey)) AS "hasOtherChecks",
  CASE WHEN relhasrules OR relkind NOT IN ('r', 'p') THEN 'any' ELSE (
    SELECT CASE bool_and(tgtype & 3 = 3) WHEN true THEN 'before' WHEN false THEN 'any' END FROM pg_trigger
    WHERE tgrelid = ANY(ARRAY(TABLE family)) AND tgenabled IN ('O', 'A') AND tgtype & 28 <> 0
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = tgconstraint AND contype <> 't')
  ) END AS triggers,
  ARRAY(
    SELECT json_build_object('condition', coalesce(pg_get_expr(conbin, conrelid), 'false'), 'reads', ${namesOf('conrelid', 'conkey')})
    FROM pg_constraint WHERE conrelid = own.oid AND contype = 'c' ORDER BY oid
  ) AS checks,
  ARRAY(
    SELECT connamespace::regnamespace || '.' || quote_ident(conname) FROM pg_constraint WHERE condeferred AND own.oid IN (conrelid, confrelid)
  ) AS deferred,
  ARRAY(
    SELECT json_build_object(
      'name', (SELECT relname FROM pg_class WHERE oid = indexrelid), 'isPrimary', indisprimary, 'isExclusion', indisexclusion,
      'hasDistinctNulls', to_jsonb(pg_index)->'indnullsnotdistinct' IS DISTINCT FROM 'true',
      'parts', ARRAY(SELECT pg_get_indexdef(indexrelid, generate_series(1, indnkeyatts), false)),
      'columns', CASE WHEN indexprs IS NULL THEN ${namesOf('indrelid', 'indkey[0:indnkeyatts - 1]')} END,
      'condition', CASE WHEN indpred IS NOT NULL THEN coalesce(pg_get_expr(indpred, indrelid), 'unknown') END,
      'reads', ARRAY(
        SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND (
          attnum = ANY(indkey[0:indnkeyatts - 1]) OR (indexprs IS NOT NULL OR indpred IS NOT NULL) AND attnum IN (
            SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid
          )
        ) ORDER BY attnum
      )
    ) FROM pg_index WHERE indrelid = own.oid AND indisvalid AND (indisunique OR indisexclusion) ORDER BY indexrelid
  ) AS uniques,
  ARRAY(
    SELECT json_build_object(
      'name', conname, 'child', ${endOf('conrelid', 'conkey')}, 'parent', ${endOf('confrelid', 'confkey')},
      'cascades', confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'), 'cascadesUpdates', confupdtype NOT IN ('a', 'r')
    ) FROM pg_constraint AS key WHERE contype = 'f' AND (
      confrelid = own.oid AND conparentid = 0
      OR conrelid = own.oid AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = key.conparentid AND conrelid = own.oid)
    ) ORDER BY oid
  ) AS "foreignKeys"
${OWN}`;

const MISSING = {
  stamp: null,
  oid: 0,
  uniques: [],
  foreignKeys: [],
  checks: [],
  deferred: [],
  triggers: null,
  hasPolicies: false,
  hasOtherChecks: false,
  isTable: false,
  showsVersions: false,
};

/** None if the table does not exist. `types` has the declared type of each column, for `isNamed`. */
export function columnsOf(sql: Sql, quotedTable: string, types: Record<string, string>): Promise<FoundColumn[]> {
  return sql.query<FoundColumn>(COLUMNS, [quotedTable, types]);
}

export async function readCatalog(sql: Sql, quotedTable: string, types: Record<string, string> = {}): Promise<Catalog> {
  // The stamp is read first, so that it is never newer than the rest.
  const [table = MISSING] = await sql.query<Omit<Catalog, 'columns'>>(TABLE, [quotedTable]);
  const columns = await columnsOf(sql, quotedTable, types);
  return { ...table, columns: new Map(columns.map((column) => [column.name, column])) };
}

/** Cheap enough to ask with each batch. */
export async function stampOf(sql: Sql, quotedTable: string): Promise<string | null> {
  return (await sql.query<{ stamp: string }>(`SELECT ${STAMP} AS stamp ${OWN}`, [quotedTable]))[0]?.stamp ?? null;
}
