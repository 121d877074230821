/** An application that runs a worker for as long as it takes to handle one parcel, and then has to end by itself. */
import { setTimeout } from 'node:timers/promises';
import { startWorker } from '../../index.ts';
import parcels from '../cli/commands/parcels.fixture.ts';

const { config, env } = JSON.parse(process.argv[2]);
const listeners = () => ['SIGTERM', 'SIGINT', 'SIGHUP'].map((signal) => process.listenerCount(signal));
const worker = await startWorker({ topologies: [parcels], config, env });
const signals = listeners();
const metrics = async () =>
  (await fetch(`http://127.0.0.1:${worker.port}/metrics`, { headers: { connection: 'close' } })).text();
while (!(await metrics()).includes('outcome="sent"')) await setTimeout(50);
await worker.stop();
process.once('beforeExit', () => console.log(JSON.stringify({ signals })));
