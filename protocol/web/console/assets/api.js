// get returns an answer of the API, or throws an error that has its message and status.
export async function get(path) {
  // Without a user and password that the page's own address may hold, which fetch refuses.
  const response = await fetch(new URL(`api/v1/${path}`, location.origin + location.pathname), { signal: AbortSignal.timeout(45000) })
    .catch(() => { throw new Error("the broker does not answer"); });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error?.message ?? `the broker answered ${response.status}`), { status: response.status });
}
