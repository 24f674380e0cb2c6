// The RPCs, by the Connect protocol, as the profile that is signed in.

const SERVICES = { sessions: "SessionService", knowledge: "KnowledgeService", schedules: "ScheduleService", profiles: "ProfileService", admin: "AdminService" };
// Long enough for a restart or a takeover.
const PATIENCE_MS = 30_000;

// `refused` is dispatched on it when the token no longer holds.
export const account = Object.assign(new EventTarget(), { profile: "default", token: "" });

export class Failure extends Error {
  constructor({ code = "unavailable", message = "The server cannot be reached.", details } = {}) {
    super(message[0].toUpperCase() + message.slice(1));
    this.code = code;
    this.reason = details?.[0]?.debug?.reason;
  }

  get isTransient() {
    return this.code === "unavailable" && this.reason !== "WORKER_UNAVAILABLE";
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export async function post(path, body, { signal, token = account.token } = {}) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal }).catch(() => {
    signal?.throwIfAborted();
    throw new Failure();
  });
  if (response.ok) return response;
  const failure = new Failure(await response.json().catch(() => ({})));
  if (failure.reason === "TOKEN_INVALID" && token === account.token) account.dispatchEvent(new Event("refused"));
  throw failure;
}

// `name` is such as `sessions.Submit`.
function send(name, request, options) {
  const [service, method] = name.split(".");
  return post(`/afterword.v1.${SERVICES[service]}/${method}`, { profile: account.profile, ...request }, options);
}

export async function once(name, request = {}, options = {}) {
  const response = await send(name, request, options);
  return response.json().catch(() => {
    options.signal?.throwIfAborted();
    throw new Failure();
  });
}

// Repeats the call while the server is away.
export async function read(name, request = {}, options = {}) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await once(name, request, options);
    } catch (failure) {
      if (!failure.isTransient || Date.now() > deadline) throw failure;
      await pause(500);
    }
  }
}

// A mutation, which its id keeps from being done twice.
export const write = (name, request = {}) => read(name, { requestId: newId(), ...request });

export async function* stream(name, request, options = {}) {
  const reader = (await send(name, request, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  const cut = () => {
    options.signal?.throwIfAborted();
    throw new Failure();
  };
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(cut);
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      const item = JSON.parse(line);
      if (item.error) throw new Failure(item.error);
      yield item;
    }
  }
}

export async function blob(sessionId, blobId, type) {
  const pieces = [];
  for await (const { data = "" } of stream("sessions.ReadBlob", { sessionId, blobId })) {
    pieces.push(Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0)));
  }
  return new Blob(pieces, { type });
}
