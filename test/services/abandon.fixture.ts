// Starts a server and waits to be killed.
import { nativeService } from './native.ts';
import { freePort } from './ports.ts';
import { scratchDirectory } from './scratch.ts';

const port = await freePort();
const directory = scratchDirectory('redis');
await nativeService('redis', directory, { port, controllerPort: 0 }).start();
console.log(JSON.stringify({ msg: 'started', port, directory }));
setInterval(() => {}, 60_000);
