// The fleet at a glance: each market's next gate, and a row for each portfolio and site.

import { byId, html, show, svg, table, tile } from "./dom.js";
import { DEGRADED, age, countdown, degradedName, difference, digitsFor, isAhead, isDegraded, isEstimated, marketClock, ms, number, percent, signed } from "./words.js";

const MOST_ROWS = 100;
const SEARCH_FROM_ROWS = 8;
const CLOSING_SOON_MS = 120_000;

export function drawGates(fleet, now) {
  const tiles = ({ id, timezone, gates, gates_missed: missed }) =>
    gates.map((gate, index) => {
      const [clock, left] = [marketClock(timezone), ms(gate.closes_at) - now];
      const day = clock.day(gate.first_period) === clock.day(now) ? "" : `${clock.day(gate.first_period)} `;
      const note = [
        `at ${clock.zoned(gate.closes_at)}, for delivery from ${day}${clock.exact(gate.first_period)}`,
        index === 0 && missed > 0 && html("span", { class: "tag warn" }, `${missed} missed in 24 h`),
      ];
      const name = gate.name === "default" ? "next" : gate.name;
      return tile(`${id} · ${name} gate`, countdown(left), note, left < CLOSING_SOON_MS ? "soon" : "");
    });
  show("gates", fleet.markets.map(tiles));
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

function stateOf(subject, isStale) {
  const { next, actual, is_granted: isGranted, lacks_notice: lacksNotice } = subject;
  if (!isGranted) return ["", "Not granted"];
  if (isStale) return ["bad", "Stale"];
  if (!next) return ["bad", "No forecast"];
  if (lacksNotice) return ["warn", "New outage"];
  if (isDegraded(next)) return ["warn", degradedName(next)];
  if (actual?.curtailed) return ["warn", "Curtailed"];
  if (subject.kind === "portfolio" && next.basis in DEGRADED) return ["good", next.live_share == null ? "Normal" : `${percent(next.live_share)} live`];
  if (!(next.basis in DEGRADED)) return ["good", "Live"];
  return ["good", next.basis === "nwp_only" ? "On time" : "Normal"];
}

export function drawFleet(fleet, chosenId, now) {
  const isStale = fleet.vintage && (now > ms(fleet.vintage.stale_after) || isAhead(fleet, now));
  const wanted = byId("search").value.trim().toLowerCase();
  const rank = (one) => (one.kind === "portfolio" ? 0 : stateOf(one, false)[0] === "good" ? 2 : 1);
  const found = fleet.subjects.filter(({ id }) => id.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b));
  const row = (subject) => {
    const { id, next, previous, capacity_mw: capacityMw } = subject;
    const actual = subject.total ?? subject.actual;
    const clock = marketClock(fleet.markets.find((market) => market.id === subject.market_id).timezone);
    const [digits, [kind, state]] = [digitsFor(capacityMw), stateOf(subject, isStale)];
    const href = `#${new URLSearchParams({ id })}`;
    const cells = [
      [html("a", { href }, id), html("small", {}, `${subject.kind} · ${number(capacityMw, 1)} MW`)],
      [number(actual?.power_mw, digits), actual && html("small", {}, `from ${clock.exact(actual.delivery_start)}${isEstimated(actual) ? `, ${percent(1 - actual.measured_share)} estimated` : ""}`)],
      [html("strong", {}, number(next?.mean_mw, digits)), next && html("small", {}, clock.period(next))],
      next ? [`${number(next.q10_mw, digits)} to ${number(next.q90_mw, digits)}`, band(next, subject)] : "–",
      signed(difference(next?.mean_mw, previous?.mean_mw), digits),
      next?.telemetry_through ? `${age(now - ms(next.telemetry_through))} old` : "–",
      html("span", { class: `tag ${kind}` }, state),
    ];
    return { cells, attributes: { "aria-current": id === chosenId && "true", click: () => (location.hash = href) } };
  };
  const columns = [
    ["Site or portfolio", "name"],
    ["Now MW", "figure"],
    ["Next tradable MW", "figure"],
    ["P10 to P90", "figure wide"],
    ["Change", "figure"],
    ["Telemetry", "wide"],
    ["State", ""],
  ];
  show("fleet", table(columns, found.slice(0, MOST_ROWS).map(row)));
  byId("search").hidden = fleet.subjects.length < SEARCH_FROM_ROWS;
  const count = found.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${found.length}, degraded ones first` : "";
  show("fleet-count", found.length ? count : "Nothing to show");
}
