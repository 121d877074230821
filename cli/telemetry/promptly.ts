export const ANSWER_WITHIN_MS = 2000;

/**
 * Makes a question to a server that may be frozen safe to ask at any rate: the asker waits a short time at most, and
 * those who ask while one question is open share it, so that it takes one connection.
 */
export function promptly<Answer>(ask: () => Promise<Answer>): () => Promise<Answer> {
  let open: Promise<Answer> | undefined;
  return () =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`no answer within ${ANSWER_WITHIN_MS} ms`)), ANSWER_WITHIN_MS);
      open ??= ask().finally(() => (open = undefined));
      void open.then(resolve, reject).finally(() => clearTimeout(timer));
    });
}
