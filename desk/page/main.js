// Signs in, keeps the data fresh, and says loudly when it is not.

import { byId, html, show } from "./dom.js";
import { drawFleet, drawGates } from "./fleet.js";
import { drawSubject } from "./subject.js";
import { DEGRADED, age, isAhead, isDegraded, ms } from "./words.js";

const POLL_MS = 5000;
const TIMEOUT_MS = 8000;
const NAMED_IN_BANNER = 3;

const state = { fleet: null, subject: null, answeredAt: 0, problem: null, needsToken: false, requests: 0 };
let [stream, timer] = [];

/** The server's time: the browser's own may be wrong, or the server may be replaying. */
const now = () => ms(state.fleet.now) + Date.now() - state.answeredAt;

async function get(path, signal = AbortSignal.timeout(TIMEOUT_MS)) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `HTTP ${response.status}` }));
  throw Object.assign(new Error(message), { status: response.status });
}

function chosen(fleet) {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("id");
  return fleet.subjects.find((subject) => subject.id === wanted) ?? fleet.subjects[0];
}

async function refresh() {
  clearTimeout(timer);
  const request = ++state.requests;
  try {
    const fleet = await (await get("page/fleet")).json();
    const [answeredAt, id] = [Date.now(), chosen(fleet)?.id];
    const subject = id && (await (await get(`page/subject?${new URLSearchParams({ id })}`)).json());
    if (request !== state.requests) return;
    Object.assign(state, { fleet, subject, answeredAt, problem: null, needsToken: false });
    listen();
  } catch (error) {
    if (request !== state.requests) return;
    if (error.status === 401) return askForToken(sessionStorage.getItem("token") ? error.message : "");
    state.problem = error.status ? error.message : "it does not answer";
  }
  timer = setTimeout(refresh, POLL_MS);
  draw();
}

/** EventSource cannot send a token, so the stream is fetched. Polling covers for it when it fails. */
async function listen() {
  if (stream) return;
  stream = new AbortController();
  try {
    const events = (await get("v1/events", stream.signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await events.read()).done; ) {
      if (chunk.value.includes("event: vintage")) refresh();
    }
  } catch (error) {
    if (error.status === 403) return;
  }
  stream = null;
}

function askForToken(problem) {
  sessionStorage.removeItem("token");
  stream?.abort();
  stream = null;
  clearTimeout(timer);
  Object.assign(state, { fleet: null, subject: null, problem: null, needsToken: true });
  state.requests += 1;
  byId("sign-in-problem").textContent = problem && `Not signed in: ${problem.startsWith("send") ? "the token is not valid" : problem}.`;
  ["fleet", "periods", "chart", "figures", "day-energy"].forEach((id) => show(id));
  draw();
  byId("token").focus();
}

function warnings() {
  const { fleet, problem } = state;
  const found = problem ? [["bad", "NO CONTACT", `Nothing here is being updated. The server: ${problem}.`]] : [];
  if (!fleet) return found;
  const { vintage } = fleet;
  if (!vintage) {
    found.push(["bad", "NO FORECAST", "No run has published one yet."]);
  } else if (now() > ms(vintage.stale_after)) {
    found.push(["bad", "STALE", `The forecast is ${age(now() - ms(vintage.produced_at))} old. Do not trade on it.`]);
  } else if (isAhead(fleet, now())) {
    found.push(["bad", "STALE", `The forecast is dated ${age(ms(vintage.produced_at) - now())} from now, so a clock is wrong. Do not trade on it.`]);
  } else if (vintage.replayed && !fleet.is_replay) {
    found.push(["bad", "REPLAY", "The last run was given its time by --now. Its forecast is not a live one."]);
  }
  const names = (subjects) => {
    const more = subjects.length - NAMED_IN_BANNER;
    return subjects.slice(0, NAMED_IN_BANNER).map(({ id }) => id).join(", ") + (more > 0 ? ` and ${more} more` : "");
  };
  for (const [basis, [name, lacks]] of Object.entries(DEGRADED)) {
    const sites = fleet.subjects.filter((one) => one.kind !== "portfolio" && one.next?.basis === basis && isDegraded(one.next));
    if (sites.length) found.push(["warn", "DEGRADED", `${name}, with ${lacks}: ${names(sites)}.`]);
  }
  const affected = fleet.subjects.filter((one) => one.kind !== "portfolio" && one.next?.unreadable_inputs);
  if (affected.length) found.push(["warn", "UNREADABLE FILES", `Made while some stored data could not be read: ${names(affected)}.`]);
  const outdated = fleet.subjects.filter((one) => one.kind !== "portfolio" && one.lacks_notice);
  if (outdated.length) found.push(["warn", "NEW OUTAGE", `Not in the forecast until the next run: ${names(outdated)}.`]);
  const missing = fleet.subjects.filter((one) => one.is_granted && !one.next);
  if (missing.length && !found.some(([kind]) => kind === "bad")) {
    found.push(["warn", "MISSING", `No forecast of a tradable period: ${names(missing)}.`]);
  }
  if (fleet.failing.length) found.push(["warn", "SERVER", `It has trouble with: ${fleet.failing.join(", ")}.`]);
  return found;
}

/** What changes each second. */
function tick() {
  const found = warnings();
  show("banners", found.map(([kind, word, text]) => html("p", { class: kind }, html("strong", {}, word), " ", text)));
  document.body.classList.toggle("untrusted", found.some(([kind]) => kind === "bad"));
  document.title = found.length ? `${found[0][1]} · Gatecast` : "Gatecast";
  const vintage = state.fleet?.vintage;
  show("freshness", vintage && `Forecast made ${age(now() - ms(vintage.produced_at))} ago`);
  if (state.fleet) drawGates(state.fleet, now());
}

function draw() {
  const { fleet, subject } = state;
  byId("sign-in").hidden = !state.needsToken;
  byId("desk").hidden = !fleet;
  byId("sign-out").hidden = !fleet?.reader;
  byId("replay").hidden = !(fleet?.is_replay || fleet?.vintage?.replayed);
  byId("subject").hidden = !subject;
  show("reader", fleet?.reader);
  tick();
  if (!fleet) return;
  drawFleet(fleet, subject?.id, now());
  if (subject) {
    const about = fleet.subjects.find(({ id }) => id === subject.id);
    drawSubject(subject, about, fleet.markets.find(({ id }) => id === about.market_id), now(), draw);
  }
}

async function download() {
  const { id, kind } = chosen(state.fleet);
  const query = new URLSearchParams({ [kind === "portfolio" ? kind : "site"]: id, format: "csv" });
  try {
    const href = URL.createObjectURL(await (await get(`v1/forecast?${query}`)).blob());
    html("a", { href, download: `${id}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), TIMEOUT_MS);
  } catch (error) {
    alert(`No file: ${error.message}`);
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold only ASCII, and a pasted token often has a space or a line break beside it.
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, "") || "-");
  byId("token").value = "";
  refresh();
});
byId("sign-out").addEventListener("click", () => askForToken(""));
byId("search").addEventListener("input", draw);
byId("download").addEventListener("click", download);
addEventListener("hashchange", refresh);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => document.hidden || state.needsToken || refresh());
setInterval(() => {
  tick();
  const hasClosed = (gate) => ms(gate.closes_at) <= now() && ms(gate.closes_at) > now() - 1000;
  if (state.fleet?.markets.some(({ gates }) => gates.some(hasClosed))) refresh();
}, 1000);
refresh();
