// What holds a site or portfolio back, and what the desk has entered for it.

import { button, html, show, tag } from "./dom.js";
import { DEGRADED, HOUR_MS, UNPLANNED, count, degradedName, isOpenEnd, ms, number, signed } from "./words.js";

const YEAR_NEEDED_AFTER_MS = 180 * 24 * HOUR_MS;
/** More entries of a kind than this are summed, and open on demand. */
const LISTED = 3;

const line = (label, text, ...rest) => html("p", { class: "notice" }, tag("warn", label), " ", text, rest);

function times({ clock, present }) {
  const when = (time) => `${clock.day(time)} ${clock.time(time)}`;
  const until = (end) => (isOpenEnd(end) ? "until further notice" : `to ${ms(end) - present > YEAR_NEEDED_AFTER_MS ? clock.date(end) : when(end)}`);
  return (start, end) => `${when(start)} ${until(end)}`;
}

function ofForecast(scene) {
  const [span, ahead] = [times(scene), scene.periods.filter((period) => period.end > scene.present && period.forecast)];
  const degraded = [...new Set(ahead.filter((period) => period.isDegraded).map((period) => degradedName(period.forecast)))].map((name) => {
    const own = ahead.filter((period) => period.isDegraded && degradedName(period.forecast) === name);
    const lacks = Object.values(DEGRADED).find(([known]) => known === name)?.[1] ?? "that much capacity lacks weather or has overdue telemetry";
    return line(name, `${span(own[0].start, own.at(-1).end)}: ${lacks}`);
  });
  const unplanned = Object.entries(UNPLANNED).map(([cause, [name, effect]]) => {
    const own = ahead.filter((period) => period.forecast.restriction === cause);
    const hasGaps = own.some((period, index) => index > 0 && period.start > own[index - 1].end);
    const where = scene.about.kind === "portfolio" ? ", at one site or more" : "";
    return own.length > 0 && line(name, `${span(own[0].start, own.at(-1).end)}${hasGaps ? ", at times" : ""}${where}: ${effect}`);
  });
  const newest = scene.subject.actuals?.at(-1);
  const isCurtailed = newest?.curtailed && ms(newest.delivery_end) > scene.present - HOUR_MS;
  const assumed = "Output is held back now. Where no limit is notified, it may end at any time, which the high quantiles show.";
  return [degraded, unplanned, isCurtailed && line("Curtailed", assumed)];
}

function group(id, lines, summary) {
  return html("div", { id }, lines.length > LISTED ? html("details", {}, html("summary", {}, summary), lines) : lines);
}

function entries(scene) {
  const { subject, present, digits, periods, about } = scene;
  const span = times(scene);
  const power = (mw, format = number) => (mw == null ? "a power that is not available to this role" : `${format(mw, digits)} MW`);
  const actions = (form, owner, id, row, mayAmend = true) => {
    const isPending = subject.pending.some((key) => key[0] === owner && key[1] === id);
    const act = (label, isCancelling) => [" ", button("enter", JSON.stringify({ form, row, isCancelling }), label, { class: "small" })];
    return [isPending && [" ", tag("info", "Pending")], Boolean(subject.forms[form]) && id != null && [mayAmend && subject.forms.amends[form] && act("Amend"), act("Cancel", true)]];
  };
  const ahead = (rows, start, end) => (rows ?? []).filter((row) => ms(row[end]) > present).sort((a, b) => ms(a[start]) - ms(b[start]));

  const outages = ahead(subject.outages, "start_at", "end_at").map((row) => {
    const target = row.asset_id ? `${row.asset_id} of ${row.site_id}` : row.site_id;
    const text = `${span(row.start_at, row.end_at)}: ${target} at ${power(row.available_mw)}`;
    return line({ limit: "Limit", outage: "Outage" }[row.kind] ?? "Outage or limit", text, actions("outage", row.site_id, row.outage_id, row));
  });
  const available = periods.filter((period) => period.end > present && period.hasOutage).map((period) => period.forecast?.available_mw ?? Infinity);
  const mostMw = about.capacity_mw - Math.min(...available);
  const withheld = mostMw > 0 ? `; up to ${number(mostMw, digits)} MW is unavailable in the forecast` : "";

  const overrides = ahead(subject.overrides, "start_at", "end_at").map((row) => {
    const what = row.mean_mw != null ? `to ${power(row.mean_mw)}` : row.change_mw != null ? `by ${power(row.change_mw, signed)}` : "is overridden";
    const wantedMw = ({ model_mw: modelMw }) => row.mean_mw ?? modelMw + row.change_mw;
    const isShort = ({ start, end, forecast }) => end > present && ms(row.start_at) <= start && end <= ms(row.end_at) && forecast?.mean_mw != null && forecast.mean_mw < wantedMw(forecast) - 0.01;
    const isCapped = row.subject_id === subject.id && !about.is_pending && periods.some(isShort);
    const why = [row.author, row.reason].filter(Boolean).join(": ");
    return line("Override", `${span(row.start_at, row.end_at)}: ${row.subject_id} ${what}. ${why}`, isCapped && [" ", tag("info", "Not reached: a notice, limit or later override holds it lower")], actions("override", row.subject_id, row.override_id, row));
  });

  const deliveries = Map.groupBy(subject.trades ?? [], (row) => row.trade_id);
  const trades = ahead(subject.trades, "delivery_start", "delivery_end").map((row) => {
    const price = row.price == null ? "" : ` at ${number(row.price, 2)} ${row.currency ?? ""}`;
    const text = `${span(row.delivery_start, row.delivery_end)}: ${number(Math.abs(row.power_mw), 1)} MW${price} (${row.trade_id ?? "no id"})`;
    // The form has one delivery, and would drop a shaped trade's others.
    return html("p", { class: "notice" }, tag("info", row.power_mw < 0 ? "Bought" : "Sold"), " ", text, actions("trade", subject.id, row.trade_id, row, deliveries.get(row.trade_id).length === 1));
  });
  return [
    group("outages", outages, `${outages.length} outages and limits${withheld}`),
    group("overrides", overrides, count(overrides.length, "override")),
    group("trades", trades, `${trades.length} deliveries of trades are still to come`),
  ];
}

const WITHHELD = { forecast: "the forecast", mean: "the mean", band: "the band", actuals: "actuals", outages: "outages" };

export function drawNotices(scene) {
  const names = Object.keys(WITHHELD).filter((part) => !scene.shown[part] && (scene.shown.forecast || !["mean", "band"].includes(part)));
  const withheld = names.length > 0 && html("p", { class: "notice quiet" }, `Not available to this role: ${names.map((part) => WITHHELD[part]).join(", ")}.`);
  show("notices", entries(scene), ofForecast(scene), withheld);
}
