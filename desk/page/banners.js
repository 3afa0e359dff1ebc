// Says loudly when the numbers cannot be trusted, and lists the alerts.

import { byId, html, show, subjectLink, tag } from "./dom.js";
import { now, state } from "./state.js";
import { DEGRADED, age, isAhead, isDegraded, ms } from "./words.js";

const NAMED_IN_BANNER = 3;
const ALERTS_LISTED = 3;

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
  const hasPendingSite = fleet.subjects.some((one) => one.kind !== "portfolio" && one.is_pending);
  const outdated = fleet.subjects.filter((one) => one.is_pending && (one.kind !== "portfolio" || !hasPendingSite));
  if (outdated.length) found.push(["warn", "PENDING", `An outage or override has changed, and is not in the forecast until the next run: ${names(outdated)}.`]);
  const missing = fleet.subjects.filter((one) => one.is_granted && !one.next);
  if (missing.length && !found.some(([kind]) => kind === "bad")) {
    found.push(["warn", "MISSING", `No forecast of a tradable period: ${names(missing)}.`]);
  }
  if (fleet.failing.length) found.push(["warn", "SERVER", `It has trouble with: ${fleet.failing.join(", ")}.`]);
  return found;
}

export const isUntrusted = (found = warnings()) => found.some(([kind]) => kind === "bad");

export function drawBanners() {
  const [found, alerts] = [warnings(), state.fleet?.alerts ?? []];
  show("banners", found.map(([kind, word, text]) => html("p", { class: kind }, html("strong", {}, word), " ", text)));
  document.body.classList.toggle("untrusted", isUntrusted(found));
  const first = isUntrusted(found) || !alerts.length ? found[0]?.[1] : "ALERT";
  document.title = first ? `${first} · Gatecast` : "Gatecast";
  const vintage = state.fleet?.vintage;
  show("freshness", vintage && `Forecast made ${age(now() - ms(vintage.produced_at))} ago`);
}

export function drawAlerts() {
  const alerts = (state.fleet.alerts ?? []).toReversed();
  const line = ({ rule_id: rule, subject_id: id, message, raised_at: raisedAt, send_error: unsent }) => {
    const isLinked = state.fleet.subjects.some((one) => one.id === id) && (message == null || message.startsWith(`${id}:`));
    const since = raisedAt && html("span", { class: "quiet" }, ` Raised ${age(now() - ms(raisedAt))} ago.`);
    const text = isLinked ? [subjectLink(id), message?.slice(id.length)] : message;
    return html("p", { class: "notice" }, tag("bad", rule ?? "Alert"), " ", text, ".", since, unsent && [" ", tag("warn", "Not sent")]);
  };
  const rest = alerts.slice(ALERTS_LISTED);
  byId("alerts").hidden = !alerts.length;
  show("alerts", alerts.slice(0, ALERTS_LISTED).map(line), rest.length > 0 && html("details", { id: "more-alerts" }, html("summary", {}, `${rest.length} more`), rest.map(line)));
}
