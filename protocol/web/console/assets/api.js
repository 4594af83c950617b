// get returns an answer of the API, or throws an error that has its message and status.
export const get = (path) => ask(path, {});

// post is get for a request with a body.
export const post = (path, body) => ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function ask(path, options) {
  // Without a user and password that the page's own address may hold, which fetch refuses.
  const response = await fetch(new URL(`api/v1/${path}`, location.origin + location.pathname), { ...options, signal: AbortSignal.timeout(45000) })
    .catch(() => { throw new Error("the broker does not answer"); });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error?.message ?? `the broker answered ${response.status}`), { status: response.status });
}
