// One market day, period by period.

import { byId, choices, html, show, table } from "./dom.js";
import { degradedName, hours, isEstimated, number, percent, signed } from "./words.js";

let [chosenDay, scrolledFor] = [];

export function drawPeriods(id, periods, { clock, digits, present, energy }, redraw) {
  const dayOf = (period) => clock.date(period.start);
  const days = new Map(periods.filter((period) => period.forecast).map((period) => [dayOf(period), clock.day(period.start)]));
  const first = periods.find((period) => period.isTradable) ?? periods.find((period) => period.end > present);
  const day = days.has(chosenDay) ? chosenDay : first && dayOf(first);
  const own = periods.filter((period) => dayOf(period) === day);
  const choose = (value) => {
    chosenDay = value;
    redraw();
  };
  show("days", choices([...days], day, choose));
  const whole = energy?.find((row) => clock.date(row.day_start) === day);
  const band = whole && ` (P10 to P90: ${number(whole.q10_mwh, 1)} to ${number(whole.q90_mwh, 1)})`;
  show("day-energy", whole && ["Whole day: ", html("strong", {}, `${number(whole.mean_mwh, 1)} MWh`), band]);

  // A sum over part of the day must not pass for the day's.
  const total = (of, format = number) => {
    const known = own.filter((period) => of(period) != null);
    const energyMwh = known.reduce((sum, period) => sum + of(period) * hours(period.row), 0);
    const knownHours = known.reduce((sum, period) => sum + hours(period.row), 0);
    return known.length > 0 && [`${format(energyMwh, 1)} MWh`, html("small", {}, `in ${Number(knownHours.toFixed(2))} h`)];
  };
  const basis = ({ forecast, isDegraded }) => isDegraded && html("span", { class: "dot", title: degradedName(forecast) }, "▲ ");
  const stuck = ({ actual }) => actual?.stuck && html("span", { class: "dot", title: "The meter may be stuck" }, "▲ ");
  const estimated = ({ actual }) => isEstimated(actual) && html("span", { class: "quiet", title: `${percent(1 - actual.measured_share)} is estimated` }, "≈ ");
  const ofForecast = (column) => (period) => number(period.forecast?.[column], digits);
  const [isMeasured, isScheduled] = ["actual", "scheduled"].map((part) => own.some((period) => period[part]));
  const isTraded = own.some((period) => period.tradedMw != null);
  // Each is a heading, a class, a cell and a total.
  const columns = [
    ["#", "quiet wide", (period) => String(period.row.period_number ?? ""), ""],
    ["Period", "", (period) => clock.period(period.row), "Total"],
    ["Mean MW", "figure main", (period) => [basis(period), ofForecast("mean_mw")(period)], ""],
    ["MWh", "figure", ofForecast("energy_mwh"), total((period) => period.forecast?.mean_mw)],
    ["P10", "figure wide", ofForecast("q10_mw"), ""],
    ["P90", "figure wide", ofForecast("q90_mw"), ""],
    ["Change", "figure wide", (period) => signed(period.changeMw, digits), ""],
    isMeasured && ["Actual", "figure", (period) => [stuck(period), estimated(period), number(period.actual?.power_mw, digits)], total((period) => period.actual?.power_mw)],
    isScheduled && [`Exported ${own.findLast((period) => period.scheduled).scheduled.quantile ?? ""}`, isTraded ? "figure wide" : "figure", (period) => number(period.scheduled?.power_mw, 1), total((period) => period.scheduled?.power_mw)],
    isTraded && ["Traded", "figure", (period) => number(period.tradedMw, 1), total((period) => period.tradedMw)],
    (isScheduled || isTraded) && ["Open", "figure main", (period) => signed(period.openMw, 1), total((period) => period.openMw, signed)],
  ].filter(Boolean);
  const row = (period) => ({
    attributes: { class: period === first && period.isTradable ? "next" : !period.isTradable && "closed" },
    cells: columns.map(([, , cell]) => cell(period)),
  });
  const footer = html("tfoot", {}, html("tr", {}, columns.map(([, kind, , sum]) => html("td", { class: kind }, sum))));
  show("periods", table(columns, own.map(row)), footer);

  if (scrolledFor !== `${id} ${day}`) {
    scrolledFor = `${id} ${day}`;
    const next = byId("periods").querySelector(".next");
    byId("periods-scroll").scrollTop = next ? next.offsetTop - 6 * next.offsetHeight : 0;
  }
}
