// All that the page knows, and the one way in which it talks to the controller.

const NOTICE_MS = 6000;
const TIMEOUT_MS = 45000;

const signedOut = () => ({
  session: null,
  overview: null,
  samples: [],
  tenants: null,
  log: null,
  logBefore: "",
  operators: null,
  outage: null,
  card: null,
  form: null,
});

export const state = { ...signedOut(), session: undefined, page: "", search: "", rackState: null };

export function update(changes = {}) {
  Object.assign(state, changes);
  dispatchEvent(new Event("statechange"));
}

export function signOut(farewell = null) {
  update({ ...signedOut(), farewell });
}

export const isAdmin = () => state.session.role === "admin";

/** Have the present page's data fetched now, and not at the next tick. */
export const refresh = () => dispatchEvent(new Event("stale"));

export function notify(text, tone = "good") {
  const notice = { text, tone };
  update({ notice });
  setTimeout(() => state.notice === notice && update({ notice: null }), NOTICE_MS);
}

export async function call(method, path, body, timeoutMs = TIMEOUT_MS) {
  const { session } = state;
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": session?.csrf ?? "none" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => {
    throw new Error("The controller does not answer.");
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  if (response.status === 401 && session && session === state.session) {
    signOut("Your session has ended.");
  }
  throw new Error(sentence(reply?.detail ?? `the answer had HTTP status ${response.status}`));
}

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
