import type { RunningCli } from '../../support/cli.ts';

export async function urlOf(worker: RunningCli): Promise<string> {
  return `http://127.0.0.1:${(await worker.waitForLog('http listening')).port}`;
}

/** A scrape's values by series, written `name{label="value"}`. */
export function samplesOf(text: string): Record<string, number> {
  const lines = [...text.matchAll(/^([^#\n].*) (\S+)$/gm)];
  return Object.fromEntries(lines.map(([, series, value]) => [series, Number(value)]));
}
