/** The `module` of the workers' config: what they run beside identity. */
import { counters } from './counters.ts';
import { journal } from './journal.ts';
import { meter } from './meter.ts';
import { shop } from './orders.ts';
import { store } from './store.ts';
import { bank } from './transfers.ts';

export default [counters, bank, shop, journal, meter, store];
