/** Loaded with `node --import`, this makes a worker that neither compares its positions nor checks them when it writes. */
import { registerHooks } from 'node:module';
import { cutComparison } from './cuts.ts';

registerHooks({
  load(url, context, nextLoad) {
    const loaded = nextLoad(url, context);
    if (!url.endsWith('.ts')) return loaded;
    return { ...loaded, source: cutComparison(url, Buffer.from(loaded.source as string).toString()) };
  },
});
