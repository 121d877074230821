// The price service on a thread of its own: a real one takes no time from the worker's.
import { parentPort, workerData } from 'node:worker_threads';
import { startPriceService } from '../support/price-service.ts';

parentPort!.postMessage((await startPriceService(workerData)).url, []);
