/**
 * Makes a question to a server that may be frozen safe to ask at any rate: the asker waits `limit` milliseconds at
 * most, and those who ask while one question is open share it, so that it takes one connection.
 */
export function sharedWithTimeout<Answer>(limit: number, ask: () => Promise<Answer>): () => Promise<Answer> {
  let open: Promise<Answer> | undefined;
  return () =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`no answer within ${limit} ms`)), limit);
      open ??= ask().finally(() => (open = undefined));
      void open.then(resolve, reject).finally(() => clearTimeout(timer));
    });
}
