// The user's token, requests that carry it, and signing in and out.

const TIMEOUT_MS = 15_000;
let renewal = null;

export const hasToken = () => sessionStorage.getItem("token") != null;

/** A failure has the server's `status`, `message` and `field`, or no status if there was no answer. */
async function send(path, { body, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const headers = {
    ...(hasToken() && { Authorization: `Bearer ${sessionStorage.getItem("token")}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const response = await fetch(path, { signal, headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) });
  if (response.ok) return response;
  const { message, field } = await response.json().catch(() => ({ message: `HTTP ${response.status}` }));
  throw Object.assign(new Error(message), { status: response.status, field });
}

async function redeem(proof) {
  const { token, refresh_token: refreshToken } = await (await send("page/session", { body: proof })).json();
  sessionStorage.setItem("token", token);
  if (refreshToken) sessionStorage.setItem("refresh", refreshToken);
}

/** Renews an expired sign-in once. Requests share the renewal, since a refresh token may work only once. */
export async function request(path, options) {
  try {
    return await send(path, options);
  } catch (error) {
    const refreshToken = sessionStorage.getItem("refresh");
    if (error.status !== 401 || !refreshToken) throw error;
    renewal ??= redeem({ refresh_token: refreshToken }).finally(() => (renewal = null));
    await renewal;
    return send(path, options);
  }
}

export const ask = async (path, body) => (await request(path, { body })).json();

export function useToken(text) {
  sessionStorage.clear();
  // A header can hold only ASCII, and a pasted token often has a space or a line break beside it.
  sessionStorage.setItem("token", text.replace(/[^!-~]/g, "") || "-");
}

export const forgetToken = () => ["token", "refresh"].forEach((name) => sessionStorage.removeItem(name));

/** Loads the page afresh, which leaves nothing of this user in it. */
export function signOut(reason = "") {
  sessionStorage.clear();
  sessionStorage.setItem("signed-out", reason);
  history.replaceState(null, "", location.pathname);
  location.reload();
}

const base64Url = (bytes) => btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
export const randomText = (bytes = 32) => base64Url(crypto.getRandomValues(new Uint8Array(bytes)));
const redirectUri = () => location.origin + location.pathname;

export async function goToProvider({ authorization_endpoint: endpoint, client_id: clientId, scope }) {
  if (!endpoint) throw new Error("the identity provider cannot be reached");
  if (!crypto.subtle) throw new Error("a company account needs this page on https");
  const attempt = { state: randomText(), nonce: randomText(), verifier: randomText(), hash: location.hash };
  const challenge = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier)));
  const url = new URL(endpoint);
  const parameters = {
    response_type: "code",
    client_id: clientId,
    redirect_uri: redirectUri(),
    scope,
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: base64Url(challenge),
    code_challenge_method: "S256",
    // Otherwise the provider's own session would sign the last user straight back in.
    ...(sessionStorage.getItem("signed-out") === "" && { prompt: "login" }),
  };
  Object.entries(parameters).forEach(([name, value]) => url.searchParams.set(name, value));
  sessionStorage.setItem("attempt", JSON.stringify(attempt));
  location.assign(url);
}

/** Finishes a sign-in that the provider has sent back. Gives the reason why the user is signed out, if there is one. */
export async function resume() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return sessionStorage.getItem("signed-out") ?? "";
  const attempt = JSON.parse(sessionStorage.getItem("attempt"));
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  if (!attempt || attempt.state !== answer.get("state")) return "that sign-in was not begun in this tab";
  if (answer.has("error")) return `the identity provider says ${answer.get("error_description") ?? answer.get("error")}`;
  sessionStorage.clear();
  try {
    await redeem({ code: answer.get("code"), code_verifier: attempt.verifier, nonce: attempt.nonce, redirect_uri: redirectUri() });
    return "";
  } catch (error) {
    return error.message;
  }
}
