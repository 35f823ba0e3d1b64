// Calls to the server, with its token and a time-out.
import { askForToken } from "./login.js";

const failure = (message, more) => Object.assign(new Error(message), { mayPass: true }, more);

async function send(path, { body, signal, seconds = 30, as = "json" }) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), 1000 * seconds);
  const options = { headers, signal: AbortSignal.any([late.signal, signal].filter(Boolean)) };
  try {
    const reply = await fetch(path, body ? { ...options, method: "POST", body: JSON.stringify(body) } : options);
    return { reply, content: await (reply.ok ? reply[as]() : reply.json().catch(() => ({}))) };
  } catch {
    signal?.throwIfAborted();
    if (late.signal.aborted) throw failure(`The server did not answer within ${seconds} seconds.`);
    throw failure("The server does not answer. Check that dldp serve is running.");
  } finally {
    clearTimeout(timer);
  }
}

/** The reply's JSON, or with `as: "blob"` its bytes. A `body` makes it a POST. */
export async function call(path, options = {}) {
  const { reply, content } = await send(path, options);
  options.signal?.throwIfAborted();
  if (reply.ok) return content;
  if (reply.status === 401) {
    if (await askForToken()) return call(path, options);
    throw failure("This server needs its token.");
  }
  const { status } = reply;
  throw failure(content.error ?? `The server, or a proxy before it, gave error ${status}.`, { status, mayPass: status >= 500 });
}

/** Gives a function whose every call cancels the requests of the call before. */
export function latestOnly() {
  let controller = null;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
