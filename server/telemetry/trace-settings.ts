import { UsageError } from '../../core/errors.ts';

const PROTOCOLS = ['http/protobuf', 'http/json'] as const;
const SAMPLER = /^(parentbased_)?(always_on|always_off|traceidratio)$/;

export interface TraceSettings {
  readonly protocol: (typeof PROTOCOLS)[number];
  /** The share of traces to keep. */
  readonly ratio: number;
  /** Whether an incoming trace context decides instead. */
  readonly parentBased: boolean;
}

/** What the standard `OTEL_*` variables ask for: nothing, unless they name an endpoint or the OTLP exporter. */
export function traceSettings(env: NodeJS.ProcessEnv): TraceSettings | undefined {
  const read = (name: string) => env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const forTraces = (key: string) =>
    (read(`EXPORTER_OTLP_TRACES_${key}`) ? 'EXPORTER_OTLP_TRACES_' : 'EXPORTER_OTLP_') + key;
  const refuse = (name: string, expected: string) => new UsageError(`OTEL_${name} must be ${expected}`);

  const endpoint = read(forTraces('ENDPOINT'));
  const exporter = read('TRACES_EXPORTER') ?? (endpoint ? 'otlp' : 'none');
  if (exporter === 'none' || read('SDK_DISABLED') === 'true') return undefined;
  if (exporter !== 'otlp') throw refuse('TRACES_EXPORTER', 'otlp or none');
  if (endpoint && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint)))
    throw refuse(forTraces('ENDPOINT'), 'a URL such as http://collector:4318');
  const protocol = PROTOCOLS.find((name) => name === (read(forTraces('PROTOCOL')) ?? 'http/protobuf'));
  if (!protocol) throw refuse(forTraces('PROTOCOL'), `${PROTOCOLS.join(' or ')}; collectors take both on port 4318`);

  const [, parentBased, sampler] = SAMPLER.exec(read('TRACES_SAMPLER') ?? 'parentbased_always_on') ?? [];
  if (!sampler) throw refuse('TRACES_SAMPLER', 'always_on, always_off or traceidratio, with or without parentbased_');
  const ratio = Number(sampler === 'traceidratio' ? (read('TRACES_SAMPLER_ARG') ?? 1) : sampler === 'always_on');
  if (!(ratio >= 0 && ratio <= 1)) throw refuse('TRACES_SAMPLER_ARG', 'a number from 0 to 1, such as 0.05');
  return { protocol, ratio, parentBased: parentBased !== undefined };
}
