import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { traceSettings } from '../../../server/telemetry/trace-settings.ts';
import { COMPANIES, TALENT_TENANTS } from '../../../identity/topics.ts';
import { createDeployment } from '../../support/deployment.ts';
import { tenantUpserted } from '../../support/events.ts';

function incoming(flags = '01') {
  const [traceId, spanId] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  return { traceId, spanId, headers: { traceparent: `00-${traceId}-${spanId}-${flags}`, tracestate: 'talent=1' } };
}

/** Runs a worker over the events and stops it. Its spans are due in an hour, so they arrive only if stopping flushes them. */
async function exportsOf(events, env, { answer = true } = {}) {
  const requests: { url?: string; type?: string; body: Buffer }[] = [];
  const collector = createServer((request, response) => {
    void buffer(request).then((body) => {
      requests.push({ url: request.url, type: request.headers['content-type'], body });
      if (answer) response.end();
    });
  });
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  const deployment = await createDeployment({ partitions: 1 });
  try {
    await deployment.produce(events);
    const endpoint = `http://127.0.0.1:${(collector.address() as any).port}`;
    const worker = deployment.startWorker([], {
      env: { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_BSP_SCHEDULE_DELAY: '3600000', ...env },
    });
    await worker.waitForLog('worker started');
    await deployment.settled();
    const [stopped, companies] = await Promise.all([worker.stop(), deployment.read(COMPANIES)]);
    return { requests, stopped, companies, topic: deployment.topic(TALENT_TENANTS) };
  } finally {
    collector.close().closeAllConnections();
    await deployment.close();
  }
}

const attributesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

test.concurrent(
  'events have spans in their incoming traces, linked with the storage spans of their batch',
  async () => {
    const [first, second, unsampled] = [incoming(), incoming(), incoming('00')];
    const events = [
      tenantUpserted({ Id: randomUUID(), Name: 'Ivanova' }, first.headers),
      {
        ...tenantUpserted({ Id: randomUUID(), Name: ' ' }, { ...second.headers, MessageId: 'ivanova@example.ru' }),
        key: 'Ivanova',
      },
      tenantUpserted({ Id: randomUUID() }, unsampled.headers),
      tenantUpserted({ Id: randomUUID() }, { traceparent: 'garbled' }),
    ];
    const { requests, topic, companies } = await exportsOf(events, { OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' });
    const resources = requests.flatMap(({ body }) => JSON.parse(body.toString()).resourceSpans);
    const spans = resources.flatMap(({ scopeSpans }) => scopeSpans).flatMap((scope) => scope.spans);
    const childrenOf = ({ spanId }) => spans.filter(({ parentSpanId }) => parentSpanId === spanId);

    expect(attributesOf(resources[0].resource)['service.name']).toBe('pin-stream');
    const [created, rejected] = [first, second].map((parent) => {
      const [consume] = childrenOf(parent);
      expect(consume).toMatchObject({ name: `consume ${topic}`, traceId: parent.traceId, traceState: 'talent=1' });
      expect(childrenOf(consume)).toMatchObject([{ name: 'process talent-sync', traceId: parent.traceId }]);
      return { consume, process: childrenOf(consume)[0] };
    });
    expect(attributesOf(created.consume)).toMatchObject({ 'messaging.message.id': events[0].headers.MessageId });
    expect(attributesOf(created.process)).toMatchObject({ 'pin_stream.outcome': 'created', 'pin_stream.published': 1 });
    expect(rejected.process.status).toEqual({ code: 2, message: 'IDENTITY_SYNC_INVALID_PAYLOAD' });
    expect(Number(created.consume.startTimeUnixNano) / 1e6).toBeCloseTo(Date.now(), -6);

    const ids = (list) => list.map(({ spanId }) => spanId);
    const storage = childrenOf(created.process);
    const processing = spans.filter(({ name }) => name.startsWith('process'));
    expect(storage.map(({ name }) => name)).toEqual(
      ['dedupe', 'load', 'save', 'commit'].map((stage) => `storage ${stage}`),
    );
    expect(processing).toHaveLength(3);
    expect(ids(rejected.process.links)).toEqual(ids(storage));
    for (const span of storage) {
      expect(ids(span.links)).toEqual(ids(processing));
      expect(BigInt(span.endTimeUnixNano)).toBeGreaterThan(BigInt(span.startTimeUnixNano));
      expect(BigInt(span.endTimeUnixNano)).toBeLessThanOrEqual(BigInt(created.consume.endTimeUnixNano));
    }
    expect(JSON.stringify(resources)).not.toMatch(new RegExp(`ivanova|${unsampled.traceId}`, 'i'));
    expect(JSON.stringify(companies[0].headers)).toContain(first.traceId);
  },
);

test.concurrent(
  'spans travel as protobuf by default, and a silent collector does not keep the worker from stopping',
  async () => {
    const { traceId, headers } = incoming();
    const events = [tenantUpserted({ Id: randomUUID() }, headers)];
    const { requests, stopped } = await exportsOf(events, { OTEL_SERVICE_NAME: 'identity-stream' }, { answer: false });
    expect(requests).toMatchObject([{ url: '/v1/traces', type: 'application/x-protobuf' }]);
    expect(requests[0].body.includes(Buffer.from(traceId, 'hex'))).toBe(true);
    expect(requests[0].body.includes('identity-stream')).toBe(true);
    expect(stopped.code).toBe(0);
    expect(stopped.stderr).toMatch(/spans are not exported.*\n.*worker stopped/);
  },
);

describe('the OTEL_* variables', () => {
  const on = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://collector:4318' };

  test.each([
    [{}, undefined],
    [{ OTEL_SERVICE_NAME: 'a', OTEL_EXPORTER_OTLP_ENDPOINT: '' }, undefined],
    [{ ...on, OTEL_SDK_DISABLED: 'TRUE' }, undefined],
    [{ ...on, OTEL_TRACES_EXPORTER: 'none' }, undefined],
    [{ OTEL_TRACES_EXPORTER: 'otlp' }, { protocol: 'http/protobuf', ratio: 1, parentBased: true }],
    [
      { ...on, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/json' },
      { protocol: 'http/json', ratio: 1, parentBased: true },
    ],
    [
      { ...on, OTEL_TRACES_SAMPLER: 'traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.05' },
      { protocol: 'http/protobuf', ratio: 0.05, parentBased: false },
    ],
    [
      { ...on, OTEL_TRACES_SAMPLER: 'parentbased_always_off' },
      { protocol: 'http/protobuf', ratio: 0, parentBased: true },
    ],
  ])('%j give %j', (env, settings) => expect(traceSettings(env)).toEqual(settings));

  test.each([
    ['OTEL_EXPORTER_OTLP_ENDPOINT', 'collector:4318'],
    ['OTEL_EXPORTER_OTLP_PROTOCOL', 'grpc'],
    ['OTEL_TRACES_EXPORTER', 'zipkin'],
    ['OTEL_TRACES_SAMPLER', 'sometimes'],
    ['OTEL_TRACES_SAMPLER_ARG', '5%'],
  ])('refuse %s=%s', (name, value) => {
    expect(() => traceSettings({ ...on, OTEL_TRACES_SAMPLER: 'traceidratio', [name]: value })).toThrow(
      `${name} must be`,
    );
  });
});
