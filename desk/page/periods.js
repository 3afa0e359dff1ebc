// One market day, period by period, as a table and as a file.

import { button, byId, choices, html, show, table } from "./dom.js";
import { degradedName, hours, isEstimated, number, percent, signed, sum } from "./words.js";

const mark = (title, sign) => html("span", { class: "dot", title, role: "img", "aria-label": title }, `${sign} `);

/** Each has a `heading`, a `name` in the file, a `value`, and what else its cell and total need. */
function columnsOf({ ofDay, shown, digits, sources, record, about }) {
  const any = (has) => ofDay.some(has);
  const forecast = (column) => (period) => period.forecast?.[column];
  const isHeldBack = ({ forecast: row }) => row?.restriction != null && row.potential_mw != null;
  const isUnavailable = (period) => period.hasOutage || period.forecast?.available_mw < 0.999 * about.capacity_mw;
  const exported = ofDay.findLast((period) => period.scheduled)?.scheduled;
  const isTraded = any((period) => period.traded_mw != null);
  const before = {
    mean: (period) => [period.isDegraded && mark(degradedName(period.forecast), "▲"), period.isOverridden && mark("Overridden", "✎")],
    actual: ({ actual }) => [actual?.stuck && mark("The meter may be stuck", "▲"), isEstimated(actual) && mark(`${percent(1 - actual.measured_share)} is estimated`, "≈")],
  };
  const columns = [
    shown.mean && { heading: "Mean MW", name: "mean_mw", kind: "main", value: forecast("mean_mw"), before: before.mean, isExplained: shown.explain, isSummed: true },
    any((period) => period.isOverridden) && { heading: "Model", name: "model_mw", kind: "wide", value: forecast("model_mw"), isSummed: true },
    shown.band && { heading: "P10", name: "q10_mw", value: forecast("q10_mw") },
    shown.band && { heading: "P90", name: "q90_mw", value: forecast("q90_mw") },
    any(isHeldBack) && { heading: "Potential", name: "potential_mw", kind: "wide", value: forecast("potential_mw"), isSummed: true },
    shown.available && any(isUnavailable) && { heading: "Available", name: "available_mw", value: forecast("available_mw") },
    shown.change && { heading: "Change", name: "change_mw", kind: "wide", value: (period) => period.changeMw, format: signed },
    shown.actuals && any((period) => period.actual) && { heading: "Actual", name: "actual_mw", value: (period) => period.actual?.power_mw, before: before.actual, isSummed: true },
    ...sources.map((source, index) => any((period) => period.sourcesMw[index] != null) && { heading: source, name: `source_${source}_mw`, kind: "wide", value: (period) => period.sourcesMw[index], isSummed: true }),
    exported?.power_mw != null && { heading: `Exported ${exported.quantile ?? ""}`, name: "exported_mw", kind: "wide", value: (period) => period.scheduled?.power_mw, digits: 1, isSummed: true },
    isTraded && { heading: "Traded", name: "traded_mw", kind: "wide", value: (period) => period.traded_mw, digits: 1, isSummed: true },
    shown.position && (exported || isTraded) && { heading: "Open", name: "open_mw", kind: "main", value: (period) => period.open_mw, digits: 1, format: signed, isSummed: true },
    any((period) => period.price != null) && { heading: `Price ${record.prices.currency ?? ""}`, name: "day_ahead_price", kind: "wide", value: (period) => period.price, digits: 2 },
  ];
  return columns.filter(Boolean).map((column) => ({ digits, format: number, ...column }));
}

export function drawPeriods(scene) {
  const { subject, ofDay, day, days, next, clock, shown } = scene;
  show("days", choices("day", [...days], day));
  const whole = subject.energy?.find((row) => row.mean_mwh != null && row.day_start && clock.date(row.day_start) === day);
  const band = whole?.q10_mwh != null && whole.q90_mwh != null && ` (P10 to P90: ${number(whole.q10_mwh, 1)} to ${number(whole.q90_mwh, 1)})`;
  show("day-energy", whole && shown.energy && ["Whole day: ", html("strong", {}, `${number(whole.mean_mwh, 1)} MWh`), band]);

  const columns = columnsOf(scene);
  const cell = (period, { value, format, digits, before, isExplained }) => {
    const text = format(value(period), digits);
    return [before?.(period), isExplained && period.forecast ? button("explain", period.delivery_start, text, { class: "plain link", title: "Explain this number" }) : text];
  };
  const row = (period) => ({
    attributes: { class: [period === next ? "next" : !period.is_tradable && "closed", period.hasOutage && "has-outage"].filter(Boolean).join(" ") },
    cells: [String(period.number), [clock.period(period), period.hasOutage && mark("Outage or limit", " ■")], ...columns.map((column) => cell(period, column))],
  });
  // A sum over part of the day must not pass for the day's.
  const total = ({ value, format, isSummed }) => {
    const known = ofDay.filter((period) => value(period) != null);
    const energyMwh = sum(known.map((period) => value(period) * hours(period)));
    return isSummed && known.length > 0 && [format(energyMwh, 1), html("small", {}, `${Number(sum(known.map(hours)).toFixed(2))} h`)];
  };
  const all = [{ heading: "#", kind: "quiet wide" }, { heading: "Period" }, ...columns.map(({ heading, kind = "" }) => ({ heading, kind: `figure ${kind}` }))];
  const totals = ["", ["MWh", html("small", {}, "in")], ...columns.map(total)].map((text, index) => html("td", { class: all[index].kind }, text));
  show("periods", table(all, ofDay.map(row)), shown.energy && html("tfoot", {}, html("tr", {}, totals)));

  const box = byId("periods-scroll");
  if (box.dataset.scrolledFor !== `${subject.id} ${day}`) {
    box.dataset.scrolledFor = `${subject.id} ${day}`;
    const nextRow = box.querySelector(".next");
    box.scrollTop = nextRow ? nextRow.offsetTop - 6 * nextRow.offsetHeight : 0;
  }
}

/** The file's name and text. Its times are the market's, with their offset. */
export function dayAsCsv(scene) {
  const { subject, ofDay, day, clock } = scene;
  const columns = columnsOf(scene);
  const local = (at) => `${clock.date(at)}T${clock.time(at)}${clock.offset(at)}`;
  const quoted = (text) => (/[",;\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const header = ["period_number", "delivery_start", "delivery_end", ...columns.map(({ name }) => quoted(name))];
  const figure = (value) => (value == null ? "" : Number(value.toFixed(3)));
  const rows = ofDay.map((period) => [period.number, local(period.start), local(period.end), ...columns.map(({ value }) => figure(value(period)))]);
  return [`${subject.id}-${day}.csv`, [header, ...rows].map((cells) => `${cells.join(",")}\r\n`).join("")];
}
