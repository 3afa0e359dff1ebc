// One site or portfolio: joins what is known of each period, and draws its figures.

import { drawChart } from "./chart.js";
import { breakable, button, choices, html, show, subjectLink, tile } from "./dom.js";
import { drawNotices } from "./notices.js";
import { drawPeriods } from "./periods.js";
import { drawRecord } from "./record.js";
import { marketOf, state } from "./state.js";
import { HOUR_MS, byStart, count, difference, digitsFor, hours, isDegraded, marketClock, ms, number, percent, signed, sum } from "./words.js";

/** Hours back and ahead. */
const RANGES = { "6 h": [3, 6], "24 h": [8, 24], All: [24, Infinity] };
const LEAST_COVERAGE = 0.8;
const LEAST_MEASURED_SHARE = 0.95;
const FORMS = { outage: "Outage or limit", override: "Override", trade: "Trade", schedule: "Schedule" };

/** A period that has ended shows the forecast at its gate. */
function join(subject, record) {
  const [curve, closed, previous, actuals, schedule] = ["curve", "closed", "previous", "actuals", "schedule"].map((name) => byStart(subject[name]));
  // A portfolio's output has estimates for its late meters. The sum of its sites' adds whether any is curtailed or stuck.
  byStart(subject.totals).forEach((total, start) => actuals.set(start, { ...actuals.get(start), ...total }));
  const byTime = (pairs) => new Map((pairs ?? []).map(([start, value]) => [ms(start), value]));
  const [prices, sources] = [byTime(record?.prices?.values), Object.values(record?.sources ?? {}).map(byTime)];
  const outages = (subject.outages ?? []).map((notice) => [ms(notice.start_at), ms(notice.end_at)]);
  return subject.periods.map((row) => {
    const [start, end] = [ms(row.delivery_start), ms(row.delivery_end)];
    const forecast = curve.get(start) ?? closed.get(start);
    return {
      ...row,
      start,
      end,
      forecast,
      atGate: closed.get(start),
      actual: actuals.get(start),
      scheduled: schedule.get(start),
      isDegraded: isDegraded(forecast),
      isOverridden: forecast?.model_mw != null && forecast.model_mw !== forecast.mean_mw,
      hasOutage: outages.some(([from, to]) => from < end && start < to),
      changeMw: difference(curve.get(start)?.mean_mw, previous.get(start)?.mean_mw),
      price: prices.get(start),
      sourcesMw: sources.map((values) => values.get(start)),
    };
  });
}

/** What every part of the subject's card is drawn from. */
export function sceneOf() {
  const { subject } = state;
  const about = state.fleet.subjects.find(({ id }) => id === subject.id);
  const record = state.record?.id === subject.id ? state.record : null;
  const [clock, present, periods] = [marketClock(marketOf(about).timezone), ms(subject.present), join(subject, record)];
  const days = new Map(periods.filter(({ day }) => day >= subject.today).map((period) => [period.day, clock.day(period.start)]));
  const next = periods.find((period) => period.is_tradable && period.end > present);
  const day = days.has(state.day) ? state.day : (next?.day ?? subject.today);
  const range = Object.hasOwn(RANGES, state.range) ? state.range : "24 h";
  const [back, ahead] = RANGES[range].map((length) => length * HOUR_MS);
  const known = periods.filter(({ start, end }) => end > present - back && start < present + ahead);
  const isKnown = ({ forecast, actual, scheduled }) => forecast || actual || scheduled;
  return {
    subject, about, record, clock, present, periods, days, day, range, next,
    shown: subject.shown,
    digits: digitsFor(about.capacity_mw),
    sources: Object.keys(record?.sources ?? {}),
    ofDay: periods.filter((period) => period.day === day),
    charted: known.slice(known.findIndex(isKnown), known.findLastIndex(isKnown) + 1),
  };
}

function positionTile({ ofDay, shown, clock, days, day }) {
  if (!shown.position) return null;
  const [label, open] = [`Open position, ${days.get(day)}`, ofDay.filter((period) => period.open_mw != null)];
  if (!open.length) return tile(label, "–", `No ${shown.trades ? "trade or " : ""}export covers a tradable period`);
  const energies = open.map((period) => period.open_mw * hours(period));
  const [long, short] = [1, -1].map((side) => sum(energies.map((mwh) => Math.max(0, side * mwh))));
  const exports = open.filter((period) => period.traded_mw == null).map((period) => period.scheduled);
  const last = exports.length > 0 && exports.reduce((a, b) => (ms(b.exported_at) > ms(a.exported_at) ? b : a));
  const against = [
    exports.length < open.length && `the trades of ${count(open.length - exports.length, "period")}`,
    last && `the ${last.quantile} exported${last.exported_at ? ` at ${clock.exact(last.exported_at)}` : ""}`,
  ];
  const unseen = shown.trades ? "" : ". Trades are not available, and are not counted";
  const note = `${number(long, 1)} long, ${number(short, 1)} short, against ${against.filter(Boolean).join(", and elsewhere ")}${unseen}`;
  return tile(label, `${signed(long - short, 1)} MWh`, note);
}

function errorTile({ periods, present, digits, shown }) {
  if (!shown.error) return null;
  const isMeasured = (actual) => (actual.measured_share == null ? actual.coverage >= LEAST_COVERAGE : actual.measured_share >= LEAST_MEASURED_SHARE);
  const isScored = ({ atGate, actual, end }) => end <= present && atGate && actual && isMeasured(actual) && !actual.stuck;
  const scored = periods.filter(isScored);
  if (!scored.length) return tile("Error at the gate", "–", "No period has both a forecast from its gate and a measurement yet");
  const error = (of) => number(sum(scored.map(({ atGate, actual }) => Math.abs(of(atGate) - actual.power_mw))) / scored.length, digits);
  const hasBase = scored.every(({ atGate }) => atGate.base_mw != null && atGate.available_mw != null);
  const weatherOnly = hasBase ? `. Weather alone: ${error((row) => Math.min(row.base_mw, row.available_mw))}` : "";
  return tile("Error at the gate", `${error((row) => row.mean_mw)} MW`, `Mean of the last ${count(scored.length, "period")}${weatherOnly}`);
}

function liveTile({ about: { next, kind } }) {
  if (kind !== "portfolio" || next?.live_share == null) return null;
  const degraded = next.degraded_share > 0 ? `; ${percent(next.degraded_share)} is degraded` : "";
  return tile("Live", percent(next.live_share), `of capacity has fresh telemetry${degraded}`);
}

function moversTile({ subject: { movers }, day, days, clock }) {
  if (!movers?.days[day]?.length) return null;
  const since = movers.since ? `the ${movers.since.what} at ${clock.exact(movers.since.at)}` : "the forecast before";
  const line = ([id, mwh]) => html("span", { class: "mover" }, subjectLink(id), ` ${signed(mwh, 1)} MWh`);
  return html("div", { class: "tile", id: "movers" }, html("span", { class: "quiet" }, `Moved ${days.get(day)} since ${since}`), movers.days[day].map(line));
}

export function drawSubject() {
  const scene = sceneOf();
  const { subject, about, clock, present, range } = scene;
  show("subject-name", breakable(subject.id));
  show("subject-about", `${about.kind} · ${number(about.capacity_mw, 1)} MW · ${clock.day(present)} ${clock.zoned(present)}`);
  show("entries", Object.entries(FORMS).map(([form, label]) => Boolean(subject.forms[form]) && button("enter", JSON.stringify({ form }), `${label}…`)));
  const outcome = state.outcome?.id === subject.id && state.outcome;
  show("outcome", outcome && html("span", { class: outcome.isBad ? "problem" : "done" }, outcome.text));
  show("ranges", choices("range", Object.keys(RANGES).map((name) => [name, name]), range));
  drawChart(scene);
  show("figures", [positionTile, moversTile, liveTile, errorTile].map((draw) => draw(scene)));
  drawNotices(scene);
  drawRecord(scene);
  drawPeriods(scene);
}
