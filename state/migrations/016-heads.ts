import { sameGrants } from './grants.ts';

const [TOPOLOGY, PIPELINE] = ['topology', 'pipeline'];

/** Each is an index of its `table`: the `lane` columns, and then the `key`. */
const QUEUES = [
  { name: 'outbox', table: 'outbox_bundles', lane: ['topic'], key: 'id', type: 'bigint' },
  { name: 'arrival', table: 'arrivals', lane: [], key: 'id', type: 'bigint' },
  { name: 'timer', table: 'timers', lane: [TOPOLOGY, PIPELINE], key: 'due_at', type: 'timestamptz' },
  { name: 'call', table: 'calls', lane: [TOPOLOGY, PIPELINE, 'name'], key: 'try_at', type: 'timestamptz' },
  {
    name: 'waiting',
    table: 'waiting',
    lane: [TOPOLOGY, PIPELINE],
    key: 'arrival',
    type: 'bigint',
    only: 'arrival > 0',
  },
  {
    name: 'try',
    table: 'waiting',
    lane: [TOPOLOGY, PIPELINE],
    key: 'try_at',
    type: 'timestamptz',
    only: `try_at > 'epoch'`,
  },
  {
    name: 'wake',
    table: 'waiting',
    lane: [TOPOLOGY, PIPELINE],
    key: 'try_at',
    type: 'timestamptz',
    only: `try_at <= 'epoch'`,
  },
  {
    name: 'woken',
    table: 'waiting',
    lane: [TOPOLOGY],
    key: 'record_timestamp',
    type: 'float8',
    only: 'try_at IS DISTINCT FROM due_at',
  },
];

/** The default spares nearly every insert the trigger, which leaves no way to write a row under an old transaction's id. */
const stampRows = (table: string) => `
ALTER TABLE pin_stream.${table} ADD IF NOT EXISTS written_by xid8, ALTER written_by SET DEFAULT pg_current_xact_id();
CREATE INDEX IF NOT EXISTS ${table}_writer ON pin_stream.${table} (written_by);
CREATE OR REPLACE TRIGGER stamp BEFORE INSERT OR UPDATE ON pin_stream.${table} FOR EACH ROW
  WHEN (NEW.written_by IS DISTINCT FROM pg_current_xact_id()) EXECUTE FUNCTION pin_stream.stamp();
ALTER TABLE pin_stream.${table} ENABLE ALWAYS TRIGGER stamp;`;

/** Changes when the table is made again or rewritten, or its trigger was off. Null while the trigger is off or missing. */
const edition = (table: string) => `(
  SELECT concat_ws(' ', relfilenode, pg_trigger.xmin) FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
  WHERE tgrelid = 'pin_stream.${table}'::regclass AND tgname = 'stamp' AND tgenabled IN ('A', 'O')
)`;

function headsFunction({ name, table, lane, key, type, only = 'true' }: (typeof QUEUES)[number]): string {
  const columns = [...lane.map((column) => `${column} text`), `head ${type}`].join(', ');
  const laneAnd = (last: string) => [...lane, last].join(', ');
  const against = (sign: string, row: string, alone: boolean) =>
    lane.length > 0 ? `(${lane.join(', ')}) ${sign} (${lane.map((column) => `${row}.${column}`).join(', ')})` : alone;
  const first = (where: string | boolean) =>
    `SELECT ${laneAnd(`${key} AS head`)} FROM pin_stream.${table} WHERE ${only} AND ${where} ORDER BY ${laneAnd(key)} LIMIT 1`;
  const written = (when: string) =>
    `SELECT ${laneAnd(key)} FROM (SELECT * FROM pin_stream.${table} WHERE written_by ${when} OFFSET 0) AS written WHERE ${only}`;
  return `
CREATE OR REPLACE FUNCTION pin_stream.${name}_heads() RETURNS TABLE (${columns}) LANGUAGE plpgsql STABLE ROWS 5
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
#variable_conflict use_column
DECLARE note record;
BEGIN
  SELECT snapshot, queues -> '${name}' -> 'heads' AS heads,
    xmin = noted_by AND noted_at > now() - interval '10 seconds' AND queues -> '${name}' ->> 'edition' = ${edition(table)} AS holds
  INTO note FROM pin_stream.heads ORDER BY revision DESC LIMIT 1;
  IF note.holds THEN
    -- Rows that came from another server may bear ids that this one has yet to reach.
    RETURN QUERY SELECT ${laneAnd('min(head)')} FROM (
      SELECT first.* FROM jsonb_to_recordset(note.heads) AS noted (${columns}),
        LATERAL (${first(`${against('=', 'noted', true)} AND ${key} >= noted.head`)}) AS first
      UNION ALL ${written('= ANY(ARRAY(SELECT pg_snapshot_xip(note.snapshot)))')}
      UNION ALL ${written(`BETWEEN pg_snapshot_xmax(note.snapshot)
        AND greatest(pg_snapshot_xmax(pg_current_snapshot()), pg_current_xact_id_if_assigned())`)}
    ) AS seen GROUP BY (${lane.join(', ')}) HAVING min(head) IS NOT NULL;
  ELSE
    RETURN QUERY WITH RECURSIVE seen AS (
      (${first(true)}) UNION ALL SELECT later.* FROM seen, LATERAL (${first(against('>', 'seen', false))}) AS later
    ) SELECT * FROM seen WHERE head IS NOT NULL;
  END IF;
END $$;`;
}

const noteOf = ({ name, table }: (typeof QUEUES)[number]) =>
  `'${name}', jsonb_build_object('edition', ${edition(table)}, 'heads', ARRAY(
     SELECT seen FROM (SELECT * FROM pin_stream.${name}_heads()) AS seen
   ))`;

/** state/heads.ts explains these. */
export const heads = `
CREATE OR REPLACE FUNCTION pin_stream.stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.written_by := pg_current_xact_id();
  RETURN NEW;
END $$;
${[...new Set(QUEUES.map(({ table }) => table))].map(stampRows).join('\n')}
-- Every row meets the condition. It keeps the planner from taking this index for waiting_turn.
CREATE INDEX IF NOT EXISTS waiting_arrival ON pin_stream.waiting (topology, pipeline, arrival) WHERE arrival > 0;
CREATE INDEX IF NOT EXISTS waiting_wake ON pin_stream.waiting (topology, pipeline, try_at, rank NULLS FIRST, arrival)
  WHERE try_at <= 'epoch';

-- One row. Its key rises with each note, so that a reader meets the live version before the dead ones.
CREATE TABLE IF NOT EXISTS pin_stream.heads (
  revision bigint PRIMARY KEY,
  noted_at timestamptz NOT NULL DEFAULT '-infinity',
  noted_by xid,  -- not the row's xmin if it came from a dump
  snapshot pg_snapshot,
  queues   jsonb
);
${sameGrants('pin_stream.heads')}
${QUEUES.map(headsFunction).join('\n')}

-- It is one UPDATE, so that the heads are those of the snapshot.
CREATE OR REPLACE FUNCTION pin_stream.note_heads(unless_within interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE latest bigint := (SELECT max(revision) FROM pin_stream.heads);
BEGIN
  INSERT INTO pin_stream.heads SELECT 0 WHERE latest IS NULL ON CONFLICT DO NOTHING;
  UPDATE pin_stream.heads
  SET revision = revision + 1, noted_at = now(), noted_by = pg_current_xact_id()::xid, snapshot = pg_current_snapshot(),
    queues = jsonb_build_object(${QUEUES.map(noteOf).join(',\n')})
  WHERE revision = coalesce(latest, 0) AND noted_at NOT BETWEEN now() - unless_within AND now();
END $$;
-- They run with the caller's rights, so this gives nobody more than their grants on the tables.
GRANT EXECUTE ON FUNCTION pin_stream.note_heads, ${QUEUES.map(({ name }) => `pin_stream.${name}_heads`).join(', ')} TO PUBLIC;
`;
