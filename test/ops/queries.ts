import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { checkout } from '../services/host.ts';

export const readOps = (path: string) => parse(readFileSync(join(checkout, 'ops', path), 'utf8'));

export const alerts = readOps('prometheus/alerts.yml').groups.flatMap(({ rules }) => rules);

export const dashboardQueries: string[] = readOps('grafana/dashboards/identity-overview.json')
  .panels.flatMap(({ targets }) => targets ?? [])
  .map(({ expr }) => expr.replaceAll('$__rate_interval', '1m'));

/** The metrics that the alerts and the dashboard read: every word with an underscore that is no function or label. */
export function metricsInUse(): string[] {
  const text = [...alerts.map(({ expr }) => expr), ...dashboardQueries].join('\n');
  const bare = text.replace(/\{[^}]*\}|\b(by|on) \([^)]*\)|\bgroup_right\b|\w+\(/g, ' ');
  return [...new Set(bare.match(/\w+_\w+/g))];
}
