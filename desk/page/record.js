// How good the forecast has been, and what its errors have cost.

import { html, show, table, tag } from "./dom.js";
import { count, number, signed, sum } from "./words.js";

/** Over days, each weighted by `weight`. Null if the column is masked. */
function mean(days, column, weight = "forecasts") {
  const own = days.filter((day) => day[weight] > 0);
  return !own.length || own.some((day) => day[column] == null) ? null : sum(own.map((day) => day[column] * day[weight])) / sum(own.map((day) => day[weight]));
}

function scores(title, first, groups, digits, more = []) {
  const columns = [
    ["Error MW", (days) => number(mean(days, "mae_mw"), digits)],
    ["Weather alone", (days) => number(mean(days, "base_mae_mw"), digits)],
    ["Bias MW", (days) => signed(mean(days, "bias_mw"), digits), "wide"],
    ["In P10–P90", (days) => (mean(days, "band_coverage") == null ? "–" : `${number(100 * mean(days, "band_coverage"), 0)}%`), "wide"],
    ...more,
  ];
  const headings = [{ heading: first }, ...columns.map(([heading, , kind = ""]) => ({ heading, kind: `figure ${kind}` }))];
  const rows = groups.map(([name, days]) => ({ cells: [name, ...columns.map(([, cell]) => cell(days, name))] }));
  return groups.length > 0 && [html("h3", {}, title), html("table", {}, table(headings, rows))];
}

function byGate({ errors, costs, scored_days: scoredDays }, digits) {
  const gates = [...Map.groupBy(errors ?? [], (day) => day.gate)];
  const cost = (_, gate) =>
    [...Map.groupBy(costs.filter((day) => day.gate === gate), (day) => day.currency)].map(([currency, days]) => [
      `${Math.round(sum(days.map((day) => day.imbalance_cost))).toLocaleString("en-GB")} ${currency ?? ""}`,
      html("small", {}, `on ${count(days.length, "day")}`),
    ]);
  const more = [["Days", (days) => String(days.length), "wide"], ...(costs?.length ? [["Imbalance cost", cost]] : [])];
  const overrides = gates.map(([gate, days]) => {
    const [own, model] = ["override_mae_mw", "model_mae_mw"].map((column) => mean(days, column, "periods_overridden"));
    const periods = count(sum(days.map((day) => day.periods_overridden ?? 0)), "period");
    const text = `At the ${gate} gate, ${periods} had one. They were off by ${number(own, digits)} MW, and the model by ${number(model, digits)} MW.`;
    return own != null && model != null && html("p", { class: "notice" }, tag(own < model ? "good" : "warn", own < model ? "Overrides helped" : "Overrides did not help"), " ", text);
  });
  return [scores(`At each gate, in the last ${scoredDays} days`, "Gate", gates, digits, more), overrides];
}

export function drawRecord({ subject, record, digits }) {
  const leads = [...Map.groupBy(subject.scores?.filter((day) => day.lead != null) ?? [], (day) => day.lead)].sort(([a], [b]) => parseFloat(a) - parseFloat(b));
  const unreadable = record?.unreadable?.length > 0 && html("p", { class: "notice problem" }, `Could not be read: ${record.unreadable.join(", ")}.`);
  show("record", unreadable, record && byGate(record, digits), scores("By lead time, in the last 7 days", "Lead", leads, digits));
}
