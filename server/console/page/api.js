/** Holds the admin token, in this tab only. Dispatches `refused` when the worker does not take it. */
export const session = Object.assign(new EventTarget(), {
  token: () => sessionStorage.getItem('token'),
  /** @param {string} token */
  open: (token) => sessionStorage.setItem('token', token),
  close: () => sessionStorage.removeItem('token'),
});

/** Longer than the worker waits for its own servers. A change is given as long as it takes. */
const READ_LIMIT_MS = 10_000;

/**
 * Reads, or posts `body`. Never rejects: a failure is a `problem`, in words for the operator.
 * @template Answer
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Answer | { problem: string }>}
 */
export async function call(path, body) {
  try {
    const response = await fetch(`api/${path}`, {
      headers: { Authorization: `Bearer ${session.token()}`, 'Content-Type': 'application/json' },
      ...(body ? { method: 'POST', body: JSON.stringify(body) } : { signal: AbortSignal.timeout(READ_LIMIT_MS) }),
    });
    if (response.status === 401) session.dispatchEvent(new Event('refused'));
    /** @type {unknown} */
    const answer = await response.json();
    if (response.ok) return /** @type {Answer} */ (answer);
    return { problem: /** @type {{ message: string }} */ (answer).message };
  } catch {
    return { problem: 'The worker does not answer.' };
  }
}
