/** No cluster runs the manifests. Kustomize builds them, and the models made from the API's schemas judge them. */
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { builtInTopologies } from '../../identity/topologies.ts';
import { resolveConfig } from '../../topology/config/config.ts';
import { checkout } from '../services/host.ts';
import { kustomize } from '../services/programs.ts';
import { scratchDirectory } from '../services/scratch.ts';
import { afterTest } from '../support/after-test.ts';
import { runCli, startCli } from '../support/cli.ts';
import { createDeployment } from '../support/deployment.ts';
import { eventually } from '../support/until.ts';
import { prometheusRule } from './kubernetes-rules.ts';

let resources;
const the = (wanted: string) => resources.find(({ kind }) => kind === wanted);
const configMap = (name: string) =>
  resources.find(({ kind, metadata }) => kind === 'ConfigMap' && metadata.name === name).data;

beforeAll(async () => {
  const { stdout, stderr } = spawnSync(await kustomize(), ['build', join(checkout, 'ops/kubernetes')], {
    encoding: 'utf8',
  });
  expect(stderr).toBe('');
  resources = parseAllDocuments(stdout).map((document) => document.toJS());
}, 180_000);

/** The models' validators check values, and only their types refuse a field that the API does not have. */
function faultsIn(given): string {
  const folder = scratchDirectory('kubernetes');
  symlinkSync(join(checkout, 'node_modules'), join(folder, 'node_modules'));
  const lines = given.map(({ apiVersion, kind, ...fields }, index) => {
    const models = apiVersion.startsWith('monitoring.')
      ? '@kubernetes-models/prometheus-operator'
      : 'kubernetes-models';
    return `import { ${kind} as Model${index} } from '${models}/${apiVersion}/${kind}';
      new Model${index}(${JSON.stringify(fields, null, 1)}).validate();`;
  });
  writeFileSync(join(folder, 'resources.mts'), lines.join('\n'));
  const tsc = [
    join(checkout, 'node_modules/.bin/tsc'),
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
  ];
  return [tsc, [process.execPath]]
    .map(([program, ...args]) => spawnSync(program, [...args, 'resources.mts'], { cwd: folder, encoding: 'utf8' }))
    .flatMap(({ status, stdout, stderr }) => (status === 0 ? [] : `failed: ${stdout}${stderr}`))
    .join('\n');
}

test("every resource fits the API's schemas", () => {
  expect(resources.map(({ kind }) => kind).sort()).toEqual(
    'ConfigMap ConfigMap Deployment Job PodDisruptionBudget PodMonitor PrometheusRule Service'.split(' '),
  );
  expect(faultsIn(resources)).toBe('');
});

test('that check finds an unknown field and a bad value', () => {
  const monitor = structuredClone(the('PodMonitor'));
  Object.assign(monitor.spec.podMetricsEndpoints[0], { pathh: '/', interval: 'often' });
  expect(faultsIn([monitor])).toMatch(/pathh.*interval must match pattern/s);
});

test('the rules are those of alerts.yml; if not, run `node test/ops/kubernetes-rules.ts`', () => {
  expect(the('PrometheusRule').spec).toEqual(parse(prometheusRule()).spec);
});

test('the selectors take the workers and not the Job, under the job name that the alerts use', () => {
  const [worker, job] = ['Deployment', 'Job'].map((kind) => the(kind).spec.template.metadata.labels);
  for (const kind of ['Deployment', 'PodDisruptionBudget', 'Service', 'PodMonitor']) {
    const { selector } = the(kind).spec;
    expect(worker).toMatchObject(selector.matchLabels ?? selector);
    expect(job).not.toMatchObject(selector.matchLabels ?? selector);
  }
  expect(prometheusRule()).toContain(`up{job="${worker[the('PodMonitor').spec.jobLabel]}"}`);
});

test('the config is valid, and a worker is given time to stop', () => {
  const { shutdownTimeout } = resolveConfig(parse(configMap('pin-stream')['config.yaml']), builtInTopologies).settings;
  expect(the('Deployment').spec.template.spec.terminationGracePeriodSeconds * 1000).toBeGreaterThan(shutdownTimeout);
});

test("with their pods' arguments, variables and files, the Job migrates and a worker passes its probes", async () => {
  const deployment = await createDeployment({ partitions: 1 });
  afterTest(() => deployment.close());
  const token = 'a-token-that-is-long-enough-for-the-console';
  const files = {
    configMap: { 'config.yaml': readFileSync(deployment.configFile, 'utf8') },
    secret: { 'database-url': deployment.db.url, 'admin-token': token },
  };
  function podOf(kind: string) {
    const { containers, volumes } = the(kind).spec.template.spec;
    const [container] = containers;
    const root = join(deployment.folder, kind);
    for (const { name, mountPath } of container.volumeMounts) {
      const source = Object.keys(volumes.find((volume) => volume.name === name)).find((key) => key !== 'name');
      for (const [file, text] of Object.entries(files[source] ?? {})) {
        mkdirSync(dirname(join(root, mountPath, file)), { recursive: true });
        writeFileSync(join(root, mountPath, file), text);
      }
    }
    const variables = [
      ...(container.envFrom ?? []).flatMap(({ configMapRef }) => Object.entries(configMap(configMapRef.name))),
      ...(container.env ?? []).map(({ name, value }) => [name, value]),
    ].map(([name, value]) => [name, value.startsWith('/') ? join(root, value) : value]);
    const env = {
      DATABASE_URL: undefined,
      ...Object.fromEntries(variables),
      KAFKA_BROKERS: deployment.env.KAFKA_BROKERS,
      HTTP_PORT: '0',
    };
    return { ...container, env };
  }

  const job = podOf('Job');
  expect(await runCli(job.args, job)).toMatchObject({ code: 0, stderr: '' });
  const pod = podOf('Deployment');
  const worker = startCli(pod.args, pod);
  afterTest(() => worker.kill());
  const { port } = await worker.waitForLog('http listening');
  const probes = [pod.startupProbe, pod.livenessProbe, pod.readinessProbe].map(({ httpGet }) => httpGet.path);
  for (const path of [...probes, the('PodMonitor').spec.podMetricsEndpoints[0].path])
    await eventually(async () => expect((await fetch(`http://127.0.0.1:${port}${path}`)).status).toBe(200));
});
