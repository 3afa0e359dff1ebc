// Numbers, times and states in a trader's words. Times are milliseconds, or RFC 3339 as the server sends them.

export const HOUR_MS = 3_600_000;
export const ms = (time) => new Date(time).getTime();
export const hours = (row) => (ms(row.delivery_end) - ms(row.delivery_start)) / HOUR_MS;
export const byStart = (rows) => new Map((rows ?? []).map((row) => [ms(row.delivery_start), row]));

/** What each basis but `corrected` is called, and what it lacks. */
export const DEGRADED = {
  nwp_only: ["Weather only", "no fresh telemetry"],
  persistence_only: ["Telemetry only", "no weather"],
  climatology: ["Climatology", "neither telemetry nor weather"],
};

/** As on the server: the share of capacity from which a forecast is called degraded. */
const WARNED_DEGRADED_SHARE = 0.05;
/** A late meter that is on time, or a battery, is no fault. Rows of the first release have only their basis. */
export const isDegraded = (row) => (row?.degraded_share ?? Number(row?.basis in DEGRADED)) >= WARNED_DEGRADED_SHARE;
export const percent = (share) => `${Number((100 * share).toFixed(1))}%`;
/** A portfolio's basis is its worst plant's, so the share says more. */
export const degradedName = (row) =>
  row.portfolio_id != null && row.degraded_share != null ? `${percent(row.degraded_share)} degraded` : (DEGRADED[row.basis]?.[0] ?? "Degraded");
export const isEstimated = (output) => output?.measured_share != null && output.measured_share < 0.9995;

/** What each restriction that no notice announces is called, and what the forecast makes of it. */
export const UNPLANNED = {
  cut_out: ["Storm", "turbines may cut out"],
  snow: ["Snow", "modules may be covered"],
  ice: ["Ice", "blades may be iced"],
  stop: ["Stopped", "the high quantiles show the plant back, and the low ones still off"],
  rule: ["Standing rule", "a rule, as for noise or bats, limits the output"],
  price: ["Low price", "output is cut while the day-ahead price is below a limit"],
  connection: ["Grid connection", "sites that share a connection would exceed its limit together"],
};

/** The colour and name of each reason for attention. */
export const ATTENTION = {
  stopped: ["bad", "Stopped"],
  short: ["bad", "Short of forecast"],
  out: ["warn", "Stopped: outage"],
  outage: ["warn", "Short: outage"],
  limit: ["warn", "Short: limit"],
  curtailed: ["warn", "Curtailed"],
  silent: ["warn", "Silent"],
  risen: ["info", "Risen"],
  fallen: ["info", "Fallen"],
};

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const count = (many, noun) => `${many} ${noun}${many === 1 ? "" : "s"}`;

/** What `bronze/outages` stores as the end of an outage that has none. */
export const isOpenEnd = (time) => ms(time) >= Date.UTC(2200, 0, 1);

/** As on the server: how far the clocks of a run and a reader may differ. */
const CLOCK_TOLERANCE_MS = 300_000;
/** Replayed runs step through time faster than the clock of a server under --now. */
const REPLAY_LEAD_MS = 12 * 3600 * 1000;
export const isAhead = ({ vintage, is_replay }, now) =>
  ms(vintage.produced_at) > now + CLOCK_TOLERANCE_MS + (is_replay && vintage.replayed ? REPLAY_LEAD_MS : 0);

/** A missing or masked value is a dash, and never zero. */
export const number = (value, digits) => (value == null ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, ""));

export function signed(value, digits) {
  const text = number(value == null ? null : Math.abs(value), digits);
  return Number(text) ? (value > 0 ? "+" : "−") + text : text;
}

export const difference = (a, b) => (a == null || b == null ? null : a - b);
export const digitsFor = (capacityMw) => (capacityMw < 1 ? 3 : capacityMw < 100 ? 2 : 1);

export function age(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  if (seconds < 120) return `${seconds} s`;
  if (minutes < 120) return `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

/** With units, so that it is not read as a time of day. */
export function countdown(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, two] = [Math.floor(seconds / 60), (value) => String(value % 60).padStart(2, "0")];
  return minutes < 60 ? `in ${minutes} min ${two(seconds)} s` : `in ${Math.floor(minutes / 60)} h ${two(minutes)} min`;
}

const clocks = new Map();

/** Formats times in a market's zone, wherever the browser is. */
export function marketClock(timeZone) {
  if (!clocks.has(timeZone)) {
    const format = (options, locale = "en-GB") => {
      const formatter = new Intl.DateTimeFormat(locale, { timeZone, hourCycle: "h23", ...options });
      return (time) => formatter.format(ms(time));
    };
    const time = format({ hour: "2-digit", minute: "2-digit" });
    const zoned = format({ hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
    // When the clocks go back an hour comes twice, and then needs its zone.
    const zoneIfNeeded = (at) => ([-1, 1].some((shift) => time(ms(at) + shift * HOUR_MS) === time(at)) ? zoned(at).slice(5) : "");
    const period = (row) => {
      const start = time(row.delivery_start);
      const end = new Date(ms(`2000-01-01T${start}Z`) + Math.round(hours(row) * HOUR_MS)).toISOString().slice(11, 16);
      return `${start}–${end}${zoneIfNeeded(row.delivery_start)}`;
    };
    const date = format({ year: "numeric", month: "2-digit", day: "2-digit" }, "sv-SE");
    const withOffset = format({ hour: "2-digit", timeZoneName: "longOffset" });
    const offset = (at) => withOffset(at).match(/[+-]\d\d:\d\d/)?.[0] ?? "+00:00";
    clocks.set(timeZone, {
      date,
      offset,
      /** As the server reads it. */
      typed: (at) => `${date(at)} ${time(at)}${zoneIfNeeded(at) && offset(at)}`,
      time,
      zoned,
      period,
      exact: (at) => time(at) + zoneIfNeeded(at),
      day: format({ weekday: "short", day: "numeric", month: "short" }),
    });
  }
  return clocks.get(timeZone);
}
