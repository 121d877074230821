/**
 * Spans are made after the commit, from the report's times, so a rolled-back attempt leaves none.
 *
 * Each event has `consume` → `process` in its incoming trace. The storage spans serve the whole batch, and a span has
 * one parent: they hang under the first sampled event, and are linked both ways with every sampled one.
 */
import {
  defaultTextMapGetter,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Tracer,
} from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { GUID } from '../../core/guid.ts';
import type { BatchReport, EventResult, StageTime } from '../../topology/report.ts';

const STORAGE_STAGES: readonly StageTime['stage'][] = ['dedupe', 'load', 'save', 'commit'];
const propagator = new W3CTraceContextPropagator();

const endOf = ({ start, duration }: StageTime) => start + duration;

export function traceBatch(tracer: Tracer, { topology, results, stages }: BatchReport): void {
  const [decoding, last] = [stages[0], stages.at(-1)];
  if (!decoding || !last) return;

  const events = results.flatMap((result) => {
    const incoming = propagator.extract(ROOT_CONTEXT, result.metadata ?? {}, defaultTextMapGetter);
    const options = { kind: SpanKind.CONSUMER, startTime: decoding.start };
    const consume = tracer.startSpan(`consume ${result.record.topic}`, options, incoming);
    if (!consume.isRecording()) return [];
    consume.setAttributes(recordAttributes(result));
    const process = tracer.startSpan(
      `process ${topology}`,
      { startTime: endOf(decoding), attributes: outcomeAttributes(result) },
      trace.setSpan(ROOT_CONTEXT, consume),
    );
    if (result.code && result.outcome !== 'waiting') {
      for (const span of [consume, process]) span.setStatus({ code: SpanStatusCode.ERROR, message: result.code });
    }
    return [{ consume, process }];
  });
  if (!events[0]) return;

  const parent = trace.setSpan(ROOT_CONTEXT, events[0].process);
  const links = events.map(({ process }) => ({ context: process.spanContext() }));
  const attributes = { 'pin_stream.topology': topology, 'messaging.batch.message_count': results.length };
  const storage = stages
    .filter(({ stage }) => STORAGE_STAGES.includes(stage))
    .map((time) => {
      const options = { kind: SpanKind.CLIENT, startTime: time.start, attributes, links };
      const span = tracer.startSpan(`storage ${time.stage}`, options, parent);
      span.end(endOf(time));
      return { context: span.spanContext() };
    });
  for (const { consume, process } of events) {
    process.addLinks(storage).end(endOf(last));
    consume.end(endOf(last));
  }
}

/** A key, or an id that is no Guid, may be a phone or an e-mail. The position finds the record without them. */
function recordAttributes({ record, metadata }: EventResult): Attributes {
  return {
    'messaging.system': 'kafka',
    'messaging.operation.name': 'consume',
    'messaging.destination.name': record.topic,
    'messaging.destination.partition.id': String(record.partition),
    'messaging.kafka.offset': record.offset,
    ...(GUID.test(metadata?.messageId ?? '') && { 'messaging.message.id': metadata?.messageId }),
  };
}

function outcomeAttributes({ outcome, code, retried, published }: EventResult): Attributes {
  return {
    'pin_stream.outcome': outcome,
    'pin_stream.retried': retried,
    'pin_stream.published': published,
    ...(code && { 'pin_stream.code': code }),
  };
}
