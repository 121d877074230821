// `./dev up`, `down`, `reset` and `env`.
import { down, findDevServers, planDevServers, reset, up } from './dev-servers.ts';
import { serviceNames, urlOf, variables } from './service.ts';

function fail(message: string, exitCode: number): never {
  console.error(`dev: ${message}`);
  process.exit(exitCode);
}

const [task, ...args] = process.argv.slice(2);
if (args.length > 0 && task !== 'up' && task !== 'down') fail(`${task} takes no arguments`, 2);
const unknown = args.find((arg) => !serviceNames.some((name) => name === arg));
if (unknown !== undefined) fail(`unknown service: ${unknown} (choose from ${serviceNames.join(', ')})`, 2);
const names = serviceNames.filter((name) => args.length === 0 || args.includes(name));

try {
  if (task === 'up') {
    const servers = await planDevServers();
    await up(servers, names);
    for (const name of names) console.error(`${name} is up at ${urlOf(name, servers.ports[name])}`);
    console.error('To use them: eval "$(./dev env)"');
  } else if (task === 'env') {
    const { ports } = await planDevServers();
    for (const name of names) console.log(`export ${variables[name]}=${urlOf(name, ports[name])}`);
  } else {
    const servers = findDevServers();
    if (servers) await (task === 'down' ? down(servers, names) : reset(servers));
  }
} catch (error) {
  fail((error as Error).message, 1);
}
