// Power against market time. Each period is a step, since that is what is traded.

import { byId, html, show, svg } from "./dom.js";
import { now, state } from "./state.js";
import { HOUR_MS, isEstimated, number, percent } from "./words.js";

const MARGIN = { left: 40, right: 8, top: 22, bottom: 36 };
const LABEL_PX = 56;

/** What the chart was last drawn from. */
let drawn = null;

/** Stretches of neighbouring periods for which `has` holds. */
function runs(periods, has) {
  const found = [];
  for (const period of periods.filter(has)) {
    if (found.at(-1)?.at(-1).end === period.start) found.at(-1).push(period);
    else found.push([period]);
  }
  return found;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

function axes(periods, { x, y, bottomMw, topMw, width, height, clock }) {
  const stepMw = roundStep((topMw - bottomMw) / 6);
  const lowest = Math.ceil(bottomMw / stepMw);
  const levels = Array.from({ length: Math.floor(topMw / stepMw) - lowest + 1 }, (_, index) => (lowest + index) * stepMw);
  const everyH = [1, 2, 3, 6, 12, 24].find((step) => x(step * HOUR_MS) - x(0) >= LABEL_PX) ?? 24;
  const wholeHours = periods.map(({ start }) => [start, clock.time(start)]).filter(([, time]) => time.endsWith(":00"));
  const tick = ([start, time]) => [
    svg("line", { class: time === "00:00" ? "midnight" : "grid", x1: x(start), x2: x(start), y1: MARGIN.top, y2: y(bottomMw) }),
    x(start) < width - 18 && svg("text", { x: x(start), y: height - 20, "text-anchor": "middle" }, time),
    time === "00:00" && x(start) < width - 66 && svg("text", { x: x(start) - 14, y: height - 5 }, clock.day(start)),
  ];
  const level = (mw) => [
    svg("line", { class: mw === 0 && bottomMw < 0 ? "zero" : "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(mw), y2: y(mw) }),
    svg("text", { x: MARGIN.left - 6, y: y(mw) + 4, "text-anchor": "end" }, String(Number(mw.toPrecision(3)))),
  ];
  return [
    levels.map(level),
    wholeHours.filter(([, time]) => parseInt(time, 10) % everyH === 0).map(tick),
    svg("text", { x: MARGIN.left - 6, y: 11, "text-anchor": "end" }, "MW"),
  ];
}

function describe(period, { clock, digits, sources }) {
  const { forecast = {}, actual = {}, scheduled = {} } = period;
  const part = (name, mw, note = "") => mw != null && `${name} ${number(mw, digits)}${note}`;
  const band = forecast.q10_mw != null && forecast.q90_mw != null ? ` (${number(forecast.q10_mw, digits)} to ${number(forecast.q90_mw, digits)})` : "";
  const parts = [
    `${clock.day(period.start)} ${clock.period(period)}`,
    part("actual", actual.power_mw, isEstimated(actual) ? ` (${percent(1 - actual.measured_share)} estimated)` : ""),
    part("forecast", forecast.mean_mw, band),
    period.isOverridden && part("model", forecast.model_mw),
    forecast.restriction && part("potential", forecast.potential_mw),
    ...sources.map((name, index) => part(name, period.sourcesMw[index])),
    part("traded", period.traded_mw) || part("exported", scheduled.power_mw),
  ];
  return parts.filter(Boolean).join(" · ");
}

function timeScale(periods) {
  const [width, from, to] = [byId("chart").clientWidth, periods[0].start, periods.at(-1).end];
  return (time) => MARGIN.left + ((width - MARGIN.left - MARGIN.right) * (time - from)) / (to - from);
}

/** Marks and describes the period under the pointer, or else describes the next tradable one. */
export function drawPointer(scene = drawn) {
  const cursor = byId("chart").querySelector(".cursor");
  if (!cursor) return show("readout");
  const x = timeScale(scene.charted);
  const under = state.pointerX != null && scene.charted.find(({ start, end }) => x(start) <= state.pointerX && state.pointerX < x(end));
  cursor.setAttribute("x", under ? x(under.start) : 0);
  cursor.setAttribute("width", under ? x(under.end) - x(under.start) : 0);
  show("readout", (under || scene.next) && describe(under || scene.next, scene));
}

export function drawChart(scene) {
  const { charted: periods, clock, sources, about } = scene;
  if (!periods.length) {
    ["legend", "readout"].forEach((id) => show(id));
    return show("chart", html("p", { class: "quiet" }, "There is nothing to draw of these hours."));
  }
  const width = byId("chart").clientWidth;
  const height = width < 500 ? 240 : 270;
  const forecast = (column) => (period) => period.forecast?.[column];
  const potentialMw = ({ forecast: row }) => (row?.restriction == null ? null : row.potential_mw);
  const heights = periods.flatMap((period) => [
    ...["q10_mw", "q90_mw", "mean_mw", "model_mw", "base_mw"].map((column) => forecast(column)(period)),
    ...[potentialMw(period), period.actual?.power_mw, period.scheduled?.power_mw, period.traded_mw, ...period.sourcesMw],
  ]);
  const topMw = 1.05 * heights.reduce((most, mw) => Math.max(most, mw ?? 0), about.capacity_mw / 5 || 1);
  // Only a battery draws enough to matter. Other plant's own use at a standstill is drawn as zero.
  const bottomMw = about.least_mw < 0 ? 1.05 * heights.reduce((least, mw) => Math.min(least, mw ?? 0), 0) : 0;
  const x = timeScale(periods);
  const y = (mw) => height - MARGIN.bottom - ((height - MARGIN.top - MARGIN.bottom) * Math.max(0, mw - bottomMw)) / (topMw - bottomMw);

  const steps = (run, of) => run.flatMap((period) => [period.start, period.end].map((time) => `${x(time).toFixed(1)},${y(of(period)).toFixed(1)}`));
  const line = (of) => (kind) =>
    runs(periods, (period) => of(period) != null).map((run) => svg("polyline", { class: kind, points: steps(run, of).join(" ") }));
  const band = (low, high) => (kind) => {
    const outline = (run) => [...steps(run, high), ...steps(run, low).reverse()].join(" ");
    return runs(periods, (period) => low(period) != null && high(period) != null).map((run) => svg("polygon", { class: kind, points: outline(run) }));
  };
  // A strip above the plot, since one site in a hundred must not tint the whole of a portfolio's.
  const strip = (has, row) => (kind) =>
    runs(periods, has).map((run) => svg("rect", { class: kind, x: x(run[0].start), width: x(run.at(-1).end) - x(run[0].start), y: MARGIN.top - 4 + 4 * row, height: 3 }));
  const capMw = ({ forecast: row }) => (row?.available_mw < Math.min(about.capacity_mw * 0.999, topMw) ? row.available_mw : null);

  // Bottom layer first. Each is a class, a name in the legend, and what draws it.
  const layers = [
    ["degraded", "Degraded", strip(({ isDegraded }) => isDegraded, 0)],
    ["outage", "Outage or limit", strip(({ hasOutage }) => hasOutage, 1)],
    ["curtailed", "Curtailed", strip(({ actual }) => actual?.curtailed, 2)],
    ["withheld", "Withheld, up to the potential", band(forecast("model_mw"), potentialMw)],
    ["outer", "P10–P90", band(forecast("q10_mw"), forecast("q90_mw"))],
    ["inner", "P25–P75", band(forecast("q25_mw"), forecast("q75_mw"))],
    ["cap", "Available", line(capMw)],
    ["base", "Weather only", line(forecast("base_mw"))],
    ...sources.map((name, index) => [`source source-${index % 3}`, name, line(({ sourcesMw }) => sourcesMw[index])]),
    ["exported", "Exported", line(({ scheduled }) => scheduled?.power_mw)],
    ["traded", "Traded", line((period) => period.traded_mw)],
    ["model", "Model, before the override", line((period) => (period.isOverridden ? period.forecast.model_mw : null))],
    ["mean", "Forecast (past periods: at their gate)", line(forecast("mean_mw"))],
    ["actual", "Actual", line(({ actual }) => (isEstimated(actual) ? null : actual?.power_mw))],
    ["estimated", "Actual, in part estimated", line(({ actual }) => (isEstimated(actual) ? actual.power_mw : null))],
  ]
    .map(([kind, name, draw]) => ({ kind, name, shapes: draw(kind) }))
    .filter(({ shapes }) => shapes.length);
  const present = periods[0].start <= now() && now() <= periods.at(-1).end && [
    svg("line", { class: "now", x1: x(now()), x2: x(now()), y1: 15, y2: y(bottomMw) }),
    svg("text", { x: Math.max(x(now()), MARGIN.left + 14), y: 11, "text-anchor": "middle" }, "now"),
  ];
  const cursor = svg("rect", { class: "cursor", y: MARGIN.top, height: y(bottomMw) - MARGIN.top, width: 0 });
  const attributes = { width, height, role: "img", "aria-label": "Actual and forecast power. The table has the numbers." };
  const key = ({ kind, name, shapes }) => {
    const sample = shapes[0].tagName === "polyline" ? ["polyline", { points: "0,5 18,5" }] : ["rect", { width: 18, height: shapes[0].tagName === "rect" ? 4 : 10 }];
    return html("li", {}, svg("svg", { width: 18, height: 10, "aria-hidden": "true" }, svg(sample[0], { class: kind, ...sample[1] })), name);
  };
  show("legend", layers.toReversed().map(key));
  show("chart", svg("svg", attributes, axes(periods, { x, y, bottomMw, topMw, width, height, clock }), layers.map(({ shapes }) => shapes), present, cursor));
  drawn = scene;
  drawPointer();
}
