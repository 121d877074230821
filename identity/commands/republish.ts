import { command, plannedCommand, UsageError, type Context } from '../../index.ts';
import { Pace, pagesIn } from '../operations/pace.ts';
import type { PublishedTopic } from '../operations/published.ts';
import { republish, SOURCES } from '../operations/republish.ts';
import { guidArgument, type Subject } from '../operations/subject.ts';
import { ACCESS, COMPANIES, USERS } from '../topics.ts';
import { counted, RATE_OPTION, requireIdentity, requireSubject } from './shared.ts';

interface Flags {
  readonly company?: string;
  readonly all?: boolean;
  readonly after?: string;
  readonly rate?: number;
}

/** Ids are read ahead of the pages, since finding a company's users takes a scan. */
const IDS_AT_ONCE = 20_000;

export const republishCommand = command('republish', 'publish the present state again, under new versions')
  .addCommand(
    republishing('users', 'publish users; a Blocked one gets user-blocked and then the snapshot', USERS, 'user'),
  )
  .addCommand(republishing('companies', 'publish companies', COMPANIES, 'company'))
  .addCommand(republishing('access', "publish users' Active assignments", ACCESS, 'user'));

function republishing(name: string, description: string, topic: PublishedTopic, kind: Subject['kind']) {
  return plannedCommand(name, description, (context, ids: string[], flags: Flags) =>
    plan(context, topic, kind, ids, flags),
  )
    .argument('[id...]', 'PIN ids or Talent ids', (text, ids?: string[]) => [...(ids ?? []), guidArgument(text)])
    .option('--company <id>', 'only those of this company', guidArgument)
    .option('--all', 'all of them; needed when nothing else selects')
    .option('--after <id>', 'go on after this PIN id, where an earlier run stopped', guidArgument)
    .option(...RATE_OPTION);
}

async function plan(context: Context, topic: PublishedTopic, kind: Subject['kind'], given: string[], flags: Flags) {
  if (Boolean(flags.all) === (given.length > 0 || flags.company !== undefined))
    throw new UsageError('Say what to republish: ids, --company, or else --all');
  await requireIdentity(context);
  const ids = [];
  for (const id of given) ids.push((await requireSubject(context, kind, id)).id);
  const company = flags.company && (await requireSubject(context, 'company', flags.company)).id;
  const selection = [ids.length > 0 ? ids : null, company ?? null];
  const select = <Row>(columns: string, after: string | undefined, ending = '') =>
    context.database.longTransaction((sql) =>
      sql.query<Row>(
        `SELECT ${columns} FROM ${SOURCES[topic].table} WHERE ($1::uuid[] IS NULL OR id = ANY($1))
           AND ($2::uuid IS NULL OR ${kind === 'user' ? 'company_id' : 'id'} = $2) ${after ? 'AND id > $3' : ''} ${ending}`,
        after ? [...selection, after] : selection,
      ),
    );
  const total = (await select<{ total: number }>('count(*)::float8 AS total', flags.after))[0]!.total;
  const json = { topic: context.config.topicName(topic), total };
  if (total === 0) return { json, text: [`No ${kind} matches.`] };

  async function run(pace: Pace) {
    const done = { published: 0, events: 0 };
    let { after } = flags;
    try {
      for (let ahead; (ahead = await select<{ id: string }>('id', after, `ORDER BY id LIMIT ${IDS_AT_ONCE}`)).length;) {
        for (const page of pagesIn(ahead.map(({ id }) => id))) {
          const { rows, events } = await pace.page((sql) => republish(sql, context.config, topic, page));
          done.published += rows;
          done.events += events;
          after = page.at(-1);
          pace.progress = `${done.published} of ${total}, up to ${after}.`;
        }
      }
    } catch (cause) {
      throw new Error(`Not finished: run it again${after ? ` with --after ${after}` : ''}`, { cause });
    }
    const text = `Republished ${counted(done.published, kind)} in ${counted(done.events, 'event')}, which the workers send.`;
    return { json: done, text: [text] };
  }
  return {
    json,
    text: [`Publish ${counted(total, kind)} on ${json.topic}, under new versions.`],
    run: () => Pace.keep(context, [topic], flags.rate, run),
  };
}
