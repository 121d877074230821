import { createRequire } from 'node:module';
import kafkajs, { type KafkaConfig } from 'kafkajs';

// kafkajs 2.2.4 re-arms a timer every millisecond on each idle connection. Arm it only while a request waits.
const requestQueue = createRequire(import.meta.url)('kafkajs/src/network/requestQueue/index.js').prototype;
const scheduleCheck = requestQueue.scheduleCheckPendingRequests;
requestQueue.scheduleCheckPendingRequests = function () {
  if (this.pending.length > 0) scheduleCheck.call(this);
};

/** A quiet kafkajs client: tests check the worker with a client that shares no code with its own. */
export function kafkaClient(brokers: string, config: Partial<KafkaConfig> = {}) {
  return new kafkajs.Kafka({
    brokers: brokers.split(','),
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry: { initialRetryTime: 50, maxRetryTime: 1000, retries: 30 },
    ...config,
  });
}
