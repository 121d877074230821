/** The `module` of the workers' config: what they run beside identity. */
import { counters } from './counters.ts';
import { bank } from './transfers.ts';

export default [counters, bank];
