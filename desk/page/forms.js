// The dialog: forms for what the desk enters, and a number's explanation. Updates of the page leave it alone.

import { button, byId, html, save } from "./dom.js";
import { ask, randomText } from "./session.js";
import { HOUR_MS, isOpenEnd } from "./words.js";

const decimal = { inputmode: "decimal" };

/** Each form gives its `title`, the `fields` that are typed, the values that are `fixed`, and how it is sent. */
const FORMS = {
  outage({ subject, clock, present }, row) {
    const sites = subject.forms.outage;
    const targets = sites.flatMap(({ id, assets }) => [
      [JSON.stringify({ site_id: id }), id],
      ...assets.filter((asset) => asset !== id).map((asset) => [JSON.stringify({ site_id: id, asset_id: asset }), `${id}: ${asset} only`]),
    ]);
    return {
      title: row ? `${row.kind ?? "outage"} of ${row.asset_id ?? row.site_id}` : "outage or limit",
      path: "v1/outages",
      fixed: row ? { site_id: row.site_id, asset_id: row.asset_id, outage_id: row.outage_id } : { outage_id: `desk-${randomText(6)}` },
      fields: [
        !row && { name: "site_id", label: "Where", options: [...(sites.length > 1 ? [["{}", "Choose a site"]] : []), ...targets], isObject: true },
        { name: "kind", label: "Kind", value: row?.kind, options: [["outage", "Outage: plant is out"], ["limit", "Limit: export is capped"]] },
        { name: "start", label: "From", value: clock.typed(row?.start_at ?? present) },
        { name: "end", label: "To", value: row && !isOpenEnd(row.end_at) ? clock.typed(row.end_at) : "", hint: "Leave it empty for until further notice." },
        { name: "available_mw", label: "MW still available", value: row?.available_mw, attributes: decimal },
      ],
    };
  },
  override({ subject, about, clock, present, next }, row) {
    const [id, isPortfolio] = row ? [row.subject_id, row.is_portfolio] : [subject.id, about.kind === "portfolio"];
    const start = next?.start ?? present;
    return {
      title: `override of ${id}`,
      path: "v1/overrides",
      fixed: { [isPortfolio ? "portfolio_id" : "site_id"]: id, override_id: row?.override_id ?? `desk-${randomText(6)}` },
      fields: [
        { name: "start", label: "From", value: clock.typed(row?.start_at ?? start) },
        { name: "end", label: "To", value: clock.typed(row?.end_at ?? start + HOUR_MS) },
        { name: "mean_mw", label: "Set the forecast to, in MW", value: row?.mean_mw },
        { name: "change_mw", label: "Or change it by, in MW", value: row?.change_mw, hint: "Such as -20. It then follows the model." },
        { name: "reason", label: "Reason", value: row?.reason },
        byId("sign-out").hidden && { name: "author", label: "Your name", value: row?.author },
      ],
    };
  },
  trade: ({ subject, clock, present, next }, row, isCancelling) => ({
    title: row ? `trade ${row.trade_id}` : `trade of ${subject.id}`,
    path: "v1/trades",
    fixed: { portfolio_id: subject.id, ...(row && { trade_id: row.trade_id, is_single: !isCancelling }) },
    fields: [
      !row && { name: "trade_id", label: "Trade id", value: `desk-${randomText(6)}`, hint: "Use the exchange's id if you will also import this trade." },
      { name: "delivery_start", label: "From", value: clock.typed(row?.delivery_start ?? next?.start ?? present) },
      { name: "delivery_end", label: "To", value: clock.typed(row?.delivery_end ?? next?.end ?? present) },
      { name: "power_mw", label: "MW sold", value: row?.power_mw, hint: "A purchase is negative." },
      { name: "price", label: "Price per MWh", value: row?.price, hint: "Optional." },
    ],
  }),
  schedule: ({ subject, days, day, ofDay }) => ({
    title: `schedule of ${subject.id}`,
    heading: `Download the schedule of ${subject.id}`,
    note: "It is recorded as the day's next revision, and the open position then counts from it.",
    fixed: { portfolio_id: subject.id, key: randomText() },
    fields: [
      { name: "day", label: "Day", value: day, options: [...days] },
      { name: "quantile", label: "Quantile", value: ofDay.findLast((period) => period.scheduled)?.scheduled.quantile ?? "q50", hint: "mean, q01 to q99, or cheapest." },
      { name: "format", label: "Format", options: subject.forms.schedule.map((format) => [format, format === "ess" ? "ESS document" : "CSV"]) },
    ],
    async send(values) {
      const { file_name: name, document: text, revision, warnings } = await ask("page/schedule", values);
      save(name, text);
      return [`Revision ${revision} is recorded.`, ...warnings.map((warning) => `Note: ${warning}.`)].join(" ");
    },
  }),
};

function field({ name, label, value, options, hint, attributes }) {
  const own = { id: `field-${name}`, name, "aria-describedby": `about-${name}` };
  const control = options
    ? html("select", own, options.map(([option, text]) => html("option", { value: option, selected: option === value }, text)))
    : html("input", { ...own, ...attributes, value, autocomplete: "off" });
  return html("div", { class: "field" }, html("label", { for: own.id }, label), control, html("div", { id: `about-${name}` }, hint && html("small", {}, hint), html("p", { class: "problem", role: "alert" })));
}

function open(heading, ...children) {
  byId("dialog").replaceChildren(html("h2", { id: "dialog-title" }, heading), ...children);
  if (!byId("dialog").open) byId("dialog").showModal();
}

/** With a `row` it amends that, or cancels it. `done` is given what to tell the user. */
export function openForm(scene, { form: kind, row, isCancelling }, done) {
  const { title, heading, note, path, fixed, send, ...rest } = FORMS[kind](scene, row, isCancelling);
  const fields = isCancelling ? [] : rest.fields.filter(Boolean);
  const [problem, submit] = [html("p", { class: "problem", role: "alert" }), html("button", { class: "primary" }, isCancelling ? "Yes, cancel it" : send ? "Download" : "Save")];
  const form = html(
    "form",
    { novalidate: true },
    html("p", { class: "quiet" }, note ?? (isCancelling ? "The cancellation is recorded with your name." : `Times are the market's, where it is now ${scene.clock.zoned(scene.present)}.`)),
    fields.map(field),
    problem,
    html("div", { class: "choices" }, submit, button("close", "", "Close")),
  );
  const enter = async (values) => {
    const { ids } = await ask(path, { rows: [{ ...values, ...(isCancelling && { cancelled: true }) }] });
    return `The ${title} is ${isCancelling ? "cancelled" : `recorded as ${ids[0]}`}.`;
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.disabled) return;
    submit.disabled = true;
    form.querySelectorAll(".problem").forEach((old) => old.replaceChildren());
    form.querySelectorAll("[aria-invalid]").forEach((old) => old.removeAttribute("aria-invalid"));
    const typed = fields.map(({ name, isObject }) => (isObject ? JSON.parse(form.elements[name].value) : { [name]: form.elements[name].value }));
    try {
      const outcome = await (send ?? enter)(Object.assign({}, fixed, ...typed));
      byId("dialog").close();
      done(outcome);
    } catch (error) {
      const bad = fields.find(({ name }) => name === error.field);
      const labelled = (word) => fields.find(({ name }) => name === word && (name === bad?.name || name.includes("_")))?.label;
      const message = error.message.split(" ").map((word) => (labelled(word) ? `“${labelled(word)}”` : word)).join(" ");
      const unanswered = "The server did not answer, so it may or may not be recorded. Send it again: it lands only once.";
      (bad ? byId(`about-${bad.name}`).lastChild : problem).textContent = error.status ? `${message}.` : unanswered;
      form.elements[bad?.name]?.setAttribute("aria-invalid", "true");
      form.elements[bad?.name]?.focus();
    }
    submit.disabled = false;
  });
  open(heading ?? `${isCancelling ? "Cancel the" : row ? "Amend the" : "New"} ${title}${isCancelling ? "?" : ""}`, form);
}

export async function openExplanation({ subject, clock }, delivery) {
  const story = html("div", { class: "story", tabindex: 0 }, "Reading…");
  open(`${subject.id}, ${clock.day(delivery)} ${clock.exact(delivery)}`, story, button("close", "", "Close"));
  try {
    const lines = await ask(`page/explain?${new URLSearchParams({ id: subject.id, delivery })}`);
    const rows = lines.filter(([, text]) => text).map(([label, text]) => html("tr", {}, html("td", { class: "quiet" }, label), html("td", {}, text)));
    story.replaceChildren(html("table", {}, html("tbody", {}, rows)));
  } catch (error) {
    story.replaceChildren(html("p", { class: "problem" }, `There is no explanation: ${error.message}.`));
  }
}
