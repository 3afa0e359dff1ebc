// Keeps the state fresh, draws it, and turns what the user does into changes of it.

import { drawAlerts, drawBanners, isUntrusted } from "./banners.js";
import { drawPointer } from "./chart.js";
import { byId, save, show } from "./dom.js";
import { drawFleet, drawGates, sortedBy } from "./fleet.js";
import { openExplanation, openForm } from "./forms.js";
import { dayAsCsv } from "./periods.js";
import { ask, forgetToken, goToProvider, hasToken, request, resume, signOut, useToken } from "./session.js";
import { choose, now, readAddress, state } from "./state.js";
import { drawSubject, sceneOf } from "./subject.js";
import { ms } from "./words.js";

const POLL_MS = 5000;
/** Prices, other forecasts and scores are read from the lake, and change seldom. */
const RECORD_EVERY_MS = 60_000;
/** The server needs a moment to load what it has just committed. */
const AFTER_ENTRY_MS = 600;

let [stream, timer] = [];
let requests = 0;

const about = (path, id) => `page/${path}?${new URLSearchParams({ id })}`;

async function refresh() {
  clearTimeout(timer);
  const own = ++requests;
  try {
    const fleet = await ask("page/fleet");
    const answeredAt = Date.now();
    const chosen = state.id ? fleet.subjects.find(({ id }) => id === state.id) : fleet.subjects[0];
    const subject = chosen ? await ask(about("subject", chosen.id)) : null;
    if (own !== requests) return;
    Object.assign(state, { fleet, subject, answeredAt, problem: null, signIn: null });
    listen();
    if (subject) refreshRecord(subject.id);
  } catch (error) {
    if (own !== requests) return;
    if (error.status === 401 || error.status === 403) return refuse(error.message);
    state.problem = error.status ? error.message : "it does not answer";
  }
  timer = setTimeout(refresh, POLL_MS);
  draw();
}

async function refreshRecord(id) {
  if (state.record?.id === id && Date.now() - state.record.askedAt < RECORD_EVERY_MS) return;
  const askedAt = Date.now();
  state.record = { ...(state.record?.id === id && state.record), id, askedAt };
  const record = await ask(about("record", id)).catch(() => ({ id, unreadable: ["prices, other forecasts and scores"] }));
  if (state.record.id !== id) return;
  state.record = { ...record, askedAt };
  draw();
}

/** EventSource cannot send a token, so the stream is fetched. Polling covers for it when it fails. */
async function listen() {
  if (stream) return;
  stream = new AbortController();
  try {
    const events = (await request("v1/events", { signal: stream.signal })).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await events.read()).done; ) {
      if (chunk.value.includes("event: vintage")) refresh();
    }
  } catch (error) {
    if (error.status === 403) return;
  }
  stream = null;
}

async function refuse(message) {
  const reason = hasToken() ? (message.startsWith("send") ? "the token is not valid" : message) : state.signIn?.reason;
  if (state.fleet) return signOut(reason ?? message);
  forgetToken();
  state.signIn = { reason, isShown: true, provider: await ask("page/provider").catch(() => null) };
  state.problem = null;
  draw();
  byId(state.signIn.provider ? "single-sign-on" : "token").focus();
}

function draw() {
  const { fleet, subject, signIn } = state;
  byId("sign-in").hidden = !signIn?.isShown;
  byId("single-sign-on").hidden = !signIn?.provider;
  show("sign-in-problem", signIn?.reason && `Not signed in: ${signIn.reason}.`);
  byId("desk").hidden = !fleet;
  byId("sign-out").hidden = !hasToken();
  byId("replay").hidden = !(fleet?.is_replay || fleet?.vintage?.replayed);
  show("reader", fleet?.reader);
  drawBanners();
  if (!fleet) return;
  drawGates();
  drawAlerts();
  drawFleet();
  const isUnknown = state.id && !fleet.subjects.some(({ id }) => id === state.id);
  show("no-subject", isUnknown && `There is no site or portfolio “${state.id}”, or it is not one of yours. Choose one above.`);
  byId("subject").hidden = !subject;
  if (subject) drawSubject();
}

/** Says what came of an action, beside the subject that it was for. */
function tell(text, isBad = false) {
  state.outcome = { id: state.subject.id, text, isBad };
  draw();
}

function entered(text) {
  tell(text);
  setTimeout(refresh, AFTER_ENTRY_MS);
}

const ACTIONS = {
  async open(id) {
    choose({ id });
    await refresh();
    byId("subject-name").scrollIntoView({ block: "nearest" });
  },
  skip: () => byId("subject").focus(),
  day: (day) => choose({ day }),
  range: (range) => choose({ range }),
  filter: (filter) => choose({ filter }),
  sort: (column) => choose(sortedBy(column)),
  download() {
    if (isUntrusted()) return tell("There is no file while the forecast cannot be trusted: see the red banner.", true);
    save(...dayAsCsv(sceneOf()));
  },
  explain: (start) => openExplanation(sceneOf(), start),
  enter: (value) => openForm(sceneOf(), JSON.parse(value), entered),
  close: () => byId("dialog").close(),
  "sign-out": () => signOut(),
  async "single-sign-on"() {
    try {
      await goToProvider(await ask("page/provider"));
    } catch (error) {
      state.signIn.reason = error.message;
      draw();
    }
  },
};

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-act]");
  // With a key held, a link opens in another tab.
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  ACTIONS[target.dataset.act](target.dataset.value);
  draw();
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  byId("token").value = "";
  refresh();
});
byId("search").addEventListener("input", (event) => {
  choose({ find: event.target.value });
  drawFleet();
});
for (const name of ["pointermove", "pointerdown", "mouseleave"]) {
  byId("chart").addEventListener(name, (event) => {
    state.pointerX = name === "mouseleave" ? null : event.clientX - byId("chart").getBoundingClientRect().left;
    if (state.subject) drawPointer();
  });
}
function followAddress() {
  readAddress();
  byId("search").value = state.find;
  if (!state.signIn?.isShown) refresh();
}
addEventListener("hashchange", followAddress);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => document.hidden || state.signIn?.isShown || refresh());
setInterval(() => {
  drawBanners();
  if (!state.fleet) return;
  drawGates();
  const hasClosed = (gate) => ms(gate.closes_at) <= now() && ms(gate.closes_at) > now() - 1000;
  if (state.fleet.markets.some(({ gates }) => gates.some(hasClosed))) refresh();
}, 1000);

state.signIn = { reason: await resume() };
followAddress();
