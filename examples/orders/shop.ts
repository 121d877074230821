import { command, createCli } from '@pin/stream';
import orders from './orders.ts';

const totals = command('totals', 'count the orders and their value by status', async ({ database }) => {
  const rows = await database.query<{ status: string; orders: bigint; cents: bigint }>(
    'SELECT status, count(*) AS orders, sum(cents) AS cents FROM orders GROUP BY status ORDER BY status',
  );
  return { json: rows, text: [{ title: 'Orders', rows }] };
});

await createCli({ name: 'shop', topologies: [orders], commands: [totals] }).parseAsync();
