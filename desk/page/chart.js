// Power against market time. Each period is a step, since that is what is traded.

import { byId, html, show, svg } from "./dom.js";
import { HOUR_MS, isEstimated, ms, number, percent } from "./words.js";

const MARGIN = { left: 40, right: 8, top: 22, bottom: 36 };
const LABEL_PX = 56;
let pointerX = null;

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

function describe({ row, forecast, actual, scheduled }, clock, digits) {
  const parts = [
    `${clock.day(row.delivery_start)} ${clock.period(row)}`,
    actual && `actual ${number(actual.power_mw, digits)}${isEstimated(actual) ? ` (${percent(1 - actual.measured_share)} estimated)` : ""}`,
    forecast && `forecast ${number(forecast.mean_mw, digits)} (${number(forecast.q10_mw, digits)} to ${number(forecast.q90_mw, digits)})`,
    forecast && `weather only ${number(forecast.base_mw, digits)}`,
    scheduled && `exported ${number(scheduled.power_mw, 1)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

export function drawChart(periods, { outages, capacityMw, hasBattery, clock, digits, now }) {
  if (!periods.length) {
    ["legend", "readout"].forEach((id) => show(id));
    return show("chart", html("p", { class: "quiet" }, "Nothing is known of these hours."));
  }
  const width = byId("chart").clientWidth;
  const height = width < 500 ? 240 : 300;
  const [from, to] = [periods[0].start, periods.at(-1).end];
  const heights = periods.flatMap(({ forecast, actual, scheduled }) => [forecast?.q95_mw, forecast?.q10_mw, forecast?.mean_mw, forecast?.base_mw, actual?.power_mw, scheduled?.power_mw]);
  const topMw = 1.05 * Math.max(capacityMw / 5, ...heights.map((mw) => mw ?? 0));
  // Only a battery draws enough to matter. Other plant's own use at a standstill is drawn as zero.
  const bottomMw = 1.05 * Math.min(0, ...heights.map((mw) => (hasBattery ? (mw ?? 0) : 0)));
  const x = (time) => MARGIN.left + ((width - MARGIN.left - MARGIN.right) * (time - from)) / (to - from);
  const y = (mw) => height - MARGIN.bottom - ((height - MARGIN.top - MARGIN.bottom) * Math.max(0, mw - bottomMw)) / (topMw - bottomMw);

  const steps = (run, of) => run.flatMap((period) => [period.start, period.end].map((time) => `${x(time).toFixed(1)},${y(of(period)).toFixed(1)}`));
  const line = (of) => (kind) =>
    runs(periods, (period) => of(period) != null).map((run) => svg("polyline", { class: kind, points: steps(run, of).join(" ") }));
  const band = (lowColumn, highColumn) => (kind) => {
    const [low, high] = [lowColumn, highColumn].map((column) => (period) => period.forecast?.[column]);
    const outline = (run) => [...steps(run, high), ...steps(run, low).reverse()].join(" ");
    return runs(periods, (period) => low(period) != null && high(period) != null).map((run) => svg("polygon", { class: kind, points: outline(run) }));
  };
  const shade = (spans) => (kind) =>
    spans
      .map(([start, end]) => [x(Math.max(start, from)), x(Math.min(end, to))])
      .filter(([left, right]) => left < right)
      .map(([left, right]) => svg("rect", { class: kind, x: left, width: right - left, y: MARGIN.top, height: y(bottomMw) - MARGIN.top }));
  const where = (has) => runs(periods, has).map((run) => [run[0].start, run.at(-1).end]);
  const capMw = ({ forecast, actual }) => {
    const mw = forecast?.available_mw ?? actual?.available_mw;
    return mw < Math.min(capacityMw * 0.999, topMw) ? mw : null;
  };

  // Bottom layer first. Each is a class, a name in the legend, and what draws it.
  const layers = [
    ["degraded", "Degraded", shade(where(({ isDegraded }) => isDegraded))],
    ["outage", "Outage or limit", shade(outages.map((notice) => [ms(notice.start_at), ms(notice.end_at)]))],
    ["curtailed", "Curtailed", shade(where(({ actual }) => actual?.curtailed))],
    ["outer", "P10–P90", band("q10_mw", "q90_mw")],
    ["inner", "P25–P75", band("q25_mw", "q75_mw")],
    ["cap", "Available", line(capMw)],
    ["base", "Weather only", line(({ forecast }) => forecast?.base_mw)],
    ["exported", "Exported", line(({ scheduled }) => scheduled?.power_mw)],
    ["mean", "Forecast (past periods: at their gate)", line(({ forecast }) => forecast?.mean_mw)],
    ["actual", "Actual", line(({ actual }) => (isEstimated(actual) ? null : actual?.power_mw))],
    ["estimated", "Actual, in part estimated", line(({ actual }) => (isEstimated(actual) ? actual.power_mw : null))],
  ]
    .map(([kind, name, draw]) => ({ kind, name, shapes: draw(kind) }))
    .filter(({ shapes }) => shapes.length);
  const present = from <= now && now <= to && [
    svg("line", { class: "now", x1: x(now), x2: x(now), y1: 15, y2: y(bottomMw) }),
    svg("text", { x: Math.max(x(now), MARGIN.left + 14), y: 11, "text-anchor": "middle" }, "now"),
  ];
  const cursor = svg("rect", { class: "cursor", y: MARGIN.top, height: y(bottomMw) - MARGIN.top, width: 0 });
  const point = (at) => {
    pointerX = at;
    const under = at == null ? null : periods.find(({ start, end }) => x(start) <= at && at < x(end));
    cursor.setAttribute("x", under ? x(under.start) : 0);
    cursor.setAttribute("width", under ? x(under.end) - x(under.start) : 0);
    const period = under ?? periods.find(({ isTradable }) => isTradable);
    show("readout", period && describe(period, clock, digits));
  };
  const follow = (event) => point(event.clientX - byId("chart").getBoundingClientRect().left);
  const attributes = { width, height, role: "img", "aria-label": "Actual and forecast power. The table has the numbers." };
  const events = { pointermove: follow, pointerdown: follow, mouseleave: () => point(null) };
  const scales = { x, y, bottomMw, topMw, width, height, clock };
  byId("chart").replaceChildren(
    svg("svg", { ...attributes, ...events }, axes(periods, scales), layers.map(({ shapes }) => shapes), present, cursor),
  );
  point(pointerX);
  const key = ({ kind, name, shapes }) => {
    const sample = shapes[0].tagName === "polyline" ? ["polyline", { points: "0,5 18,5" }] : ["rect", { width: 18, height: 10 }];
    return html("li", {}, svg("svg", { width: 18, height: 10 }, svg(sample[0], { class: kind, ...sample[1] })), name);
  };
  show("legend", layers.reverse().map(key));
}
