// The fleet at a glance: each market's gates, and a row for each portfolio and site.

import { button, choices, html, show, subjectLink, svg, table, tag, tile } from "./dom.js";
import { marketOf, now, state } from "./state.js";
import { ATTENTION, DEGRADED, age, countdown, degradedName, difference, digitsFor, isAhead, isDegraded, isEstimated, marketClock, ms, number, percent, signed } from "./words.js";

const CLOSING_SOON_MS = 120_000;
const byName = new Intl.Collator("en", { numeric: true }).compare;

export function drawGates() {
  const tiles = ({ id, timezone, gates, gates_missed: missed }) =>
    gates.map((gate, index) => {
      const [clock, left] = [marketClock(timezone), ms(gate.closes_at) - now()];
      const day = clock.day(gate.first_period) === clock.day(now()) ? "" : `${clock.day(gate.first_period)} `;
      const note = [
        `at ${clock.zoned(gate.closes_at)}, ${gate.is_last ? "the last for" : "for delivery from"} ${day}${clock.exact(gate.first_period)}`,
        index === 0 && missed > 0 && tag("warn", `${missed} missed in 24 h`),
      ];
      const name = gate.name === "default" ? "next" : gate.name;
      return tile(`${id} · ${name} gate`, countdown(left), note, left < CLOSING_SOON_MS ? "soon" : "");
    });
  show("gates", state.fleet.markets.map(tiles));
}

function band(next, { capacity_mw: capacityMw, least_mw: leastMw }) {
  if (next?.q10_mw == null || next.q90_mw == null) return null;
  const x = (mw) => (100 * (mw - leastMw)) / (capacityMw - leastMw);
  return svg(
    "svg",
    { class: "gauge", viewBox: "0 0 100 10", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("rect", { class: "track", width: 100, height: 10 }),
    svg("rect", { class: "inner", x: x(next.q10_mw), width: x(next.q90_mw) - x(next.q10_mw), height: 10 }),
    next.mean_mw != null && svg("rect", { class: "mark", x: x(next.mean_mw) - 1, width: 2, height: 10 }),
  );
}

function stateOf(subject) {
  const { next, actual, attention } = subject;
  if (!subject.is_granted) return ["", "Not granted"];
  if (!next) return ["bad", "No forecast"];
  if (attention && !["risen", "fallen"].includes(attention.reason)) return ATTENTION[attention.reason];
  if (subject.is_pending) return ["warn", "Pending"];
  if (isDegraded(next)) return ["warn", degradedName(next)];
  if (attention) return ATTENTION[attention.reason];
  if (subject.is_overridden) return ["info", "Overridden"];
  if (actual?.curtailed && subject.kind !== "portfolio") return ["warn", "Curtailed"];
  if (subject.kind === "portfolio") return ["good", next.live_share == null ? "Normal" : `${percent(next.live_share)} live`];
  // Green would say that it runs as it should, which this role cannot be told.
  if (!(next.basis in DEGRADED)) return state.fleet.judges_output ? ["good", "Live"] : ["info", "Reporting"];
  return ["good", next.basis === "nwp_only" ? "On time" : "Normal"];
}

const outputOf = (subject) => subject.total ?? subject.actual;
const changeMw = ({ next, previous_mw: previousMw }) => difference(next?.mean_mw, previousMw);
const needsAttention = (subject) => subject.attention != null || ["bad", "warn"].includes(stateOf(subject)[0]);

/** By name: a heading, a class, the value that it sorts by, and its cell. */
const COLUMNS = {
  name: ["Site or portfolio", "name", ({ id }) => id, ({ id, kind, capacity_mw: mw }) => [subjectLink(id), html("small", {}, `${kind} · ${number(mw, 1)} MW`)]],
  state: ["State", "state", (one) => stateOf(one)[1], (one, { isStale }) => tag(...(isStale && one.is_granted ? ["bad", "Stale"] : stateOf(one)))],
  stake: ["At stake MW", "figure", (one) => one.attention?.stake_mw ?? (needsAttention(one) ? 0 : null), ({ attention }, { digits }) => attention && number(attention.stake_mw, digits)],
  now: ["Now MW", "figure wide", (one) => outputOf(one)?.power_mw, (one, { digits, clock }) => {
    const output = outputOf(one);
    const estimated = isEstimated(output) ? `, ${percent(1 - output.measured_share)} estimated` : "";
    return [number(output?.power_mw, digits), output?.power_mw != null && html("small", {}, `from ${clock.exact(output.delivery_start)}${estimated}`)];
  }],
  next: ["Next tradable MW", "figure", ({ next }) => next?.mean_mw, ({ next }, { digits, clock }) => next && [
    html("strong", {}, number(next.mean_mw, digits)),
    html("small", { class: "wide" }, clock.period(next)),
    next.q10_mw != null && next.q90_mw != null && html("small", { class: "narrow" }, `${number(next.q10_mw, digits)} to ${number(next.q90_mw, digits)}`),
  ]],
  band: ["P10 to P90", "figure wide", ({ next }) => difference(next?.q90_mw, next?.q10_mw), (one, { digits }) =>
    one.next?.q10_mw != null && one.next.q90_mw != null ? [`${number(one.next.q10_mw, digits)} to ${number(one.next.q90_mw, digits)}`, band(one.next, one)] : "–"],
  change: ["Change", "figure wide", (one) => (changeMw(one) == null ? null : Math.abs(changeMw(one))), (one, { digits }) => signed(changeMw(one), digits)],
  telemetry: ["Telemetry", "figure wide", ({ next }) => next?.telemetry_through && -ms(next.telemetry_through), ({ next }) =>
    next?.telemetry_through ? `${age(now() - ms(next.telemetry_through))} old` : "–"],
};

/** What a click on the column's heading chooses. */
export function sortedBy(sort) {
  const first = ["name", "state"].includes(sort) ? "up" : "down";
  return { sort, order: state.sort !== sort ? first : state.order === "up" ? "down" : "up" };
}

/** Ignores case, accents and separators, and takes ue for ü. */
const folded = (text) =>
  text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replace(/ß/g, "ss").replace(/ø/g, "o").replace(/æ/g, "a").replace(/([aou])e/g, "$1");
const wordsOf = (text) => folded(text).split(/[^\p{L}\p{N}]+/u).filter(Boolean);

export function drawFleet() {
  const { subjects, vintage } = state.fleet;
  const isStale = vintage && (now() > ms(vintage.stale_after) || isAhead(state.fleet, now()));
  const wanted = wordsOf(state.find);
  const passes = (one, filter) => filter === "all" || (filter === "attention" ? needsAttention(one) : one.kind === filter);
  const found = subjects.filter((one) => passes(one, state.filter) && wanted.every((word) => wordsOf(one.id).join("").includes(word)));

  const sort = Object.hasOwn(COLUMNS, state.sort) ? state.sort : "stake";
  const [valueOf, sign] = [COLUMNS[sort][2], state.order === "up" ? 1 : -1];
  const compare = (a, b) => (a == null || b == null ? (a == null) - (b == null) : sign * (typeof a === "string" ? byName(a, b) : a - b));
  // Portfolios stay on top, but give way to the sites that need attention once they are many.
  const portfoliosLead = subjects.filter((one) => one.kind === "portfolio").length <= 2;
  const rank = (one) => (one.kind === "portfolio" ? 0 : 1);
  const ranked = found.map((one) => [one, valueOf(one)]);
  ranked.sort(([a, x], [b, y]) => (portfoliosLead && rank(a) - rank(b)) || compare(x, y) || rank(a) - rank(b) || b.capacity_mw - a.capacity_mw || byName(a.id, b.id));

  const columns = Object.entries(COLUMNS).map(([name, [heading, kind]]) => ({
    heading: button("sort", name, heading, { class: "plain" }),
    kind,
    sorted: name === sort && (sign > 0 ? "ascending" : "descending"),
  }));
  const row = ([one]) => {
    const context = { isStale, digits: digitsFor(one.capacity_mw), clock: marketClock(marketOf(one).timezone) };
    const attributes = { "aria-current": one.id === state.subject?.id && "true", "data-act": "open", "data-value": one.id };
    return { attributes, cells: Object.values(COLUMNS).map(([, , , cell]) => cell(one, context)) };
  };
  show("fleet", table(columns, ranked.map(row)));

  const kinds = [...new Set(subjects.map(({ kind }) => kind))];
  const filters = [["all", "All"], ["attention", "Needs attention"], ...(kinds.length > 1 ? kinds : []).map((kind) => [kind, kind[0].toUpperCase() + kind.slice(1)])];
  show("filters", choices("filter", filters.map(([name, label]) => [name, `${label} ${subjects.filter((one) => passes(one, name)).length}`]), state.filter));
  show("fleet-count", found.length < subjects.length && `${found.length} of ${subjects.length}`);
}
