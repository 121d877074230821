// Kustomize cannot make a resource of a plain rule file. Run as a program, this writes that resource.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from '../services/host.ts';

export const RULES_FILE = join(checkout, 'ops/kubernetes/monitoring/rules.yaml');

export function prometheusRule(): string {
  const alerts = readFileSync(join(checkout, 'ops/prometheus/alerts.yml'), 'utf8');
  return `# Made from ops/prometheus/alerts.yml by \`node test/ops/kubernetes-rules.ts\`. Edit that file, not this one.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pin-stream
spec:
${alerts.replace(/^(?=.)/gm, '  ')}`;
}

if (process.argv[1]?.endsWith('kubernetes-rules.ts')) writeFileSync(RULES_FILE, prometheusRule());
