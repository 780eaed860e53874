// Talks to the admin API. Paths are relative, so the page also works under a proxy's prefix.

const timeoutMillis = 10_000;
const tokenKey = "inferrail-admin-token";

let token = remembered((storage) => storage.getItem(tokenKey)) ?? "";

// A browser may refuse storage. The token then lasts until the page is reloaded.
function remembered(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => token !== "";

export function setToken(value) {
  token = value;
  remembered((storage) => storage.setItem(tokenKey, value));
}

// ask returns a route's JSON, and posts body if there is one. It throws an error with a status, which is 0 if no answer came.
export async function ask(path, body) {
  const fail = (status, message) => Object.assign(new Error(message), { status });
  // A header holds bytes, and the gateway compares them with its file's.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  let response, text;
  try {
    response = await fetch(path, {
      method: body === undefined ? "GET" : "POST",
      headers: token ? { Authorization: `Bearer ${bytes}` } : {},
      body,
      cache: "no-store",
      signal: AbortSignal.timeout(timeoutMillis),
    });
    text = await response.text();
  } catch {
    throw fail(0, "The gateway does not answer.");
  }
  let answer;
  try {
    answer = JSON.parse(text);
  } catch {
    throw fail(response.status, `The answer to /${path} is not JSON (status ${response.status}).`);
  }
  if (!response.ok) throw fail(response.status, answer?.error?.message ?? `The answer to /${path} has status ${response.status}.`);
  return answer;
}
