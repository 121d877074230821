import type { Sql } from '../../index.ts';

const PAGE_SIZE = 2000;

/** The rows of a query as they are at this call, page by page. Within a transaction, read one to its end before the next. */
export async function pagesOf<Row>(sql: Sql, query: string, values?: unknown[]): Promise<AsyncIterable<Row[]>> {
  await sql.query(`DECLARE pages NO SCROLL CURSOR FOR ${query}`, values);
  return (async function* () {
    for (let page; (page = await sql.query<Row>(`FETCH ${PAGE_SIZE} FROM pages`)).length > 0;) yield page;
    await sql.query('CLOSE pages');
  })();
}
