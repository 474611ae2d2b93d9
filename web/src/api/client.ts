// Requests to the server. Addresses are relative, so the page also works below a proxy's prefix.

const TOKEN = "piflow-token";

export class Refusal extends Error {
  status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** A token that lasts is kept for this tab only: another program may have this port tomorrow. */
export function keepToken(token: string) {
  sessionStorage.setItem(TOKEN, token);
}

/**
 * Takes the token out of the link that opened the page, so that it is not shared by accident. It
 * dies with the `gui` that printed it, so other tabs may have it too.
 */
export function adoptToken() {
  const route = new URLSearchParams(location.hash.slice(1));
  const token = route.get("token");
  if (token !== null) {
    localStorage.setItem(TOKEN, token);
    sessionStorage.removeItem(TOKEN);
    route.delete("token");
    history.replaceState(null, "", `#/${route}`);
  }
  return token !== null;
}

export function storedToken() {
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/** The text of the answer. With a body, the request is a POST. */
export async function request(path: string, signal?: AbortSignal, body?: object) {
  const headers = { authorization: `Bearer ${storedToken()}` };
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { headers, signal, ...post });
  if (response.ok) return response.text();
  // A proxy's refusal is not JSON.
  const refusal: { error?: string } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, refusal.error ?? `the server said ${response.status}`);
}

export function explain(error: unknown) {
  return error instanceof Refusal ? error.message : "the server does not answer";
}

export const runPath = (run: string) => `runs/${encodeURIComponent(run)}`;

export const nodePath = (run: string, node: string) =>
  `${runPath(run)}/nodes/${encodeURIComponent(node)}`;
