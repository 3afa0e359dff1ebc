// One site or portfolio: its chart, position, notices and accuracy.

import { drawChart } from "./chart.js";
import { choices, html, show, table, tile } from "./dom.js";
import { drawPeriods } from "./periods.js";
import { DEGRADED, HOUR_MS, UNPLANNED, byStart, degradedName, difference, digitsFor, hours, isDegraded, marketClock, ms, number, percent, signed } from "./words.js";

/** Hours back and ahead. */
const RANGES = { "6 h": [3, 6], "24 h": [8, 24], All: [24, Infinity] };
const LEAST_COVERAGE = 0.8;
const LEAST_MEASURED_SHARE = 0.95;
let range = "24 h";

const PUBLISHED = ["05", "10", "25", "50", "75", "90", "95"];

/** What an export of this quantile takes from a row, as `quantile_at` in the forecast crate. Null if that is masked. */
function exportedMw(row, quantile) {
  if (quantile == null) return null;
  if (`${quantile}_mw` in row) return row[`${quantile}_mw`];
  const percent = Number(quantile.slice(1));
  const upper = Math.max(1, PUBLISHED.findLastIndex((level, at) => at < PUBLISHED.length - 1 && Number(level) < percent) + 1);
  const [low, high] = [PUBLISHED[upper - 1], PUBLISHED[upper]];
  const [lowMw, highMw] = [row[`q${low}_mw`], row[`q${high}_mw`]];
  if (lowMw == null || highMw == null || (percent > 95 && row.available_mw == null)) return null;
  const logit = (level) => Math.log(level / (100 - level));
  const powerMw = lowMw + ((highMw - lowMw) * (logit(percent) - logit(low))) / (logit(high) - logit(low));
  return Math.max(Math.min(0, row.q05_mw ?? 0), Math.min(powerMw, Math.max(highMw, row.available_mw ?? 0)));
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Net sales as a mean over the period. Null if no trade covers any of it. */
function tradedMw(trades, start, end) {
  const touching = trades.filter((trade) => trade.start < end && start < trade.end);
  const share = (trade) => (Math.min(end, trade.end) - Math.max(start, trade.start)) / (end - start);
  return touching.length ? sum(touching.map((trade) => trade.powerMw * share(trade))) : null;
}

/** One entry for each period that anything is known of. A period that has ended shows the forecast at its gate. */
function join(subject, now) {
  const [curve, closed, previous, actuals, schedule] = ["curve", "closed", "previous", "actuals", "schedule"].map(
    (name) => byStart(subject[name]),
  );
  // A portfolio's output has estimates for its late meters. The sum of its sites' adds whether any is curtailed or stuck.
  byStart(subject.totals).forEach((total, start) => actuals.set(start, { ...actuals.get(start), ...total }));
  const starts = new Set([curve, closed, actuals, schedule].flatMap((rows) => [...rows.keys()]));
  const trades = (subject.trades ?? []).map((row) => ({ start: ms(row.delivery_start), end: ms(row.delivery_end), powerMw: row.power_mw }));
  const period = (start) => {
    const [current, actual, scheduled] = [curve, actuals, schedule].map((rows) => rows.get(start));
    const forecast = current ?? closed.get(start);
    const row = forecast ?? actual ?? scheduled;
    // A schedule is compared with the quantile that it was made from, rounded as it was.
    const isTradable = current != null && ms(current.gate_closes_at) > now;
    const wouldSchedule = isTradable ? exportedMw(current, scheduled?.quantile) : null;
    const traded = tradedMw(trades, start, ms(row.delivery_end));
    const againstExport = difference(wouldSchedule == null ? null : Math.round(wouldSchedule * 10) / 10, scheduled?.power_mw);
    // A desk that exports a quantile trades to it. With no export, the position is that of the mean.
    const againstTrades = isTradable ? difference(scheduled ? wouldSchedule : current.mean_mw, traded) : null;
    return {
      start,
      end: ms(row.delivery_end),
      row,
      forecast,
      atGate: closed.get(start),
      actual,
      scheduled,
      isTradable,
      isDegraded: isDegraded(forecast),
      changeMw: difference(current?.mean_mw, previous.get(start)?.mean_mw),
      tradedMw: traded,
      openMw: traded == null ? againstExport : againstTrades,
    };
  };
  return [...starts].sort((a, b) => a - b).map(period);
}

function positionTile(periods, subject, clock) {
  if (!subject.schedule && !subject.trades) return null;
  const open = periods.filter((period) => period.openMw != null);
  if (!open.length) return tile("Open position", "–", `No ${subject.trades ? "trade or " : ""}export covers a tradable period`);
  const energies = open.map((period) => period.openMw * hours(period.row));
  const [long, short] = [1, -1].map((side) => sum(energies.map((mwh) => Math.max(0, side * mwh))));
  const exports = open.filter((period) => period.tradedMw == null).map((period) => period.scheduled);
  const last = exports.length > 0 && exports.reduce((a, b) => (ms(b.exported_at) > ms(a.exported_at) ? b : a));
  const against = [
    exports.length < open.length && `the trades of ${open.length - exports.length} period${open.length - exports.length > 1 ? "s" : ""}`,
    last && `the ${last.quantile} exported at ${clock.exact(last.exported_at)}`,
  ];
  const unseen = subject.trades ? "" : ". Trades are not available, and are not counted";
  const note = `${number(long, 1)} long, ${number(short, 1)} short, against ${against.filter(Boolean).join(", and elsewhere ")}${unseen}`;
  return tile("Open position", `${signed(long - short, 1)} MWh`, note);
}

function accuracyTile(periods, present, digits) {
  const isMeasured = (actual) => (actual.measured_share == null ? actual.coverage >= LEAST_COVERAGE : actual.measured_share >= LEAST_MEASURED_SHARE);
  const isScored = ({ atGate, actual, end }) =>
    end <= present && actual && isMeasured(actual) && !actual.stuck && actual.power_mw != null && atGate?.mean_mw != null;
  const scored = periods.filter(isScored);
  if (!scored.length) return tile("Error at the gate", "–", "No closed period is measured yet");
  const error = (of) => sum(scored.map(({ atGate, actual }) => Math.abs(of(atGate) - actual.power_mw))) / scored.length;
  const base = scored[0].atGate;
  const weatherOnly = base.base_mw == null ? null : error((row) => Math.min(row.base_mw, row.available_mw ?? Infinity));
  const note = `Mean of the last ${scored.length} periods. Weather alone: ${number(weatherOnly, digits)}`;
  return tile("Error at the gate", `${number(error((row) => row.mean_mw), digits)} MW`, note);
}

function liveTile(next) {
  if (next?.live_share == null) return null;
  const degraded = next.degraded_share > 0 ? `; ${percent(next.degraded_share)} is degraded` : "";
  return tile("Live", percent(next.live_share), `of capacity has fresh telemetry${degraded}`);
}

function scoresByLead(scores, digits) {
  const leads = [...new Set(scores.map((score) => score.lead))].sort((a, b) => parseFloat(a) - parseFloat(b));
  const row = (lead) => {
    const days = scores.filter((score) => score.lead === lead);
    const count = sum(days.map((day) => day.forecasts));
    const mean = (column, scale = 1) =>
      days[0][column] == null || !count ? null : (scale * sum(days.map((day) => day[column] * day.forecasts))) / count;
    const errors = [number(mean("mae_mw"), digits), number(mean("base_mae_mw"), digits), signed(mean("bias_mw"), digits)];
    return { cells: [lead, ...errors, `${number(mean("band_coverage", 100), 0)}%`] };
  };
  const columns = ["Error MW", "Weather alone", "Bias MW", "In P10–P90"].map((heading) => [heading, "figure"]);
  return [html("h3", {}, "Accuracy over 7 days"), html("table", {}, table([["Lead", ""], ...columns], leads.map(row)))];
}

/** What `bronze/outages` stores as the end of an outage that has none. */
const OPEN_END_MS = Date.UTC(2200, 0, 1);
const YEAR_NEEDED_AFTER_MS = 180 * 24 * HOUR_MS;

function notices(subject, periods, clock, present, digits) {
  const when = (time) => `${clock.day(time)} ${clock.time(time)}`;
  const until = (end) => {
    if (ms(end) >= OPEN_END_MS) return "until further notice";
    return `to ${ms(end) - present > YEAR_NEEDED_AFTER_MS ? clock.date(end) : when(end)}`;
  };
  const line = (label, text) => html("p", { class: "notice" }, html("span", { class: "tag warn" }, label), " ", text);
  const ahead = periods.filter((period) => period.end > present && period.forecast);
  const degraded = [...new Set(ahead.filter((period) => period.isDegraded).map((period) => degradedName(period.forecast)))].map((name) => {
    const own = ahead.filter((period) => period.isDegraded && degradedName(period.forecast) === name);
    const lacks = Object.values(DEGRADED).find(([known]) => known === name)?.[1] ?? "that much capacity lacks weather or has overdue telemetry";
    return line(name, `${when(own[0].start)} to ${when(own.at(-1).end)}: ${lacks}`);
  });
  const unplanned = Object.entries(UNPLANNED).map(([cause, [name, effect]]) => {
    const own = ahead.filter((period) => period.forecast.restriction === cause);
    const hasGaps = own.some((period, index) => index > 0 && period.start > own[index - 1].end);
    return own.length > 0 && line(name, `${when(own[0].start)} to ${when(own.at(-1).end)}${hasGaps ? ", at times" : ""}: ${effect}`);
  });
  const outage = ({ kind, asset_id: asset, site_id: site, available_mw: mw, start_at: start, end_at: end }) =>
    line(kind === "limit" ? "Limit" : "Outage", `${when(start)} ${until(end)}: ${asset ?? site} at ${number(mw, digits)} MW`);
  const isCurtailed = subject.actuals?.at(-1)?.curtailed && ms(subject.actuals.at(-1).delivery_end) > present - HOUR_MS;
  const assumed = "Output is held back now. Where no limit is notified, it may end at any time, which the high quantiles show.";
  return [degraded, unplanned, isCurtailed && line("Curtailed", assumed), (subject.outages ?? []).filter((notice) => ms(notice.end_at) > present).map(outage)];
}

export function drawSubject(subject, about, market, now, redraw) {
  const [clock, digits, present] = [marketClock(market.timezone), digitsFor(about.capacity_mw), ms(subject.present)];
  const periods = join(subject, now);
  const [back, ahead] = RANGES[range].map((length) => length * HOUR_MS);
  const shown = periods.filter(({ start, end }) => end > present - back && start < present + ahead);
  const choose = (value) => {
    range = value;
    redraw();
  };
  show("subject-name", subject.id);
  show("subject-about", `${about.kind} · ${number(about.capacity_mw, 1)} MW · ${clock.day(present)} ${clock.zoned(present)}`);
  show("ranges", choices(Object.keys(RANGES).map((name) => [name, name]), range, choose));
  drawChart(shown, { outages: subject.outages ?? [], capacityMw: about.capacity_mw, hasBattery: about.least_mw < 0, clock, digits, now });
  show("figures", about.kind === "portfolio" && [positionTile(periods, subject, clock), liveTile(about.next)], accuracyTile(periods, present, digits));
  show("notices", notices(subject, periods, clock, present, digits));
  show("accuracy", subject.scores?.length > 0 && scoresByLead(subject.scores, digits));
  drawPeriods(subject.id, periods, { clock, digits, present, energy: subject.energy }, redraw);
}
