// Builds elements. Strings become text nodes, so no name is ever read as markup.
// An element does something through `data-act` and `data-value`, which main.js listens for.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(4).filter((child) => child != null && child !== false && child !== "");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Makes the children of `node` like those of `next`, and keeps the nodes that it can. */
function update(node, next) {
  const [olds, news] = [[...node.childNodes], [...next.childNodes]];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((child, index) => {
    const old = olds[index];
    if (!old) return node.append(child);
    if (old.isEqualNode(child)) return;
    if (old.nodeName !== child.nodeName || old.nodeType === Node.TEXT_NODE || old.id !== child.id) return old.replaceWith(child);
    // The user opens and closes <details>.
    old.getAttributeNames().filter((name) => name !== "open" && !child.hasAttribute(name)).forEach((name) => old.removeAttribute(name));
    child.getAttributeNames().forEach((name) => old.setAttribute(name, child.getAttribute(name)));
    update(old, child);
  });
}

/** Focus stays on what it was on, even if that has moved, as a row does when the order changes. */
export function show(id, ...children) {
  const node = byId(id);
  const { act, value } = node.contains(document.activeElement) ? document.activeElement.dataset : {};
  update(node, html("div", {}, ...children));
  const isSame = ({ dataset }) => dataset.act === act && dataset.value === value;
  if (act && !isSame(document.activeElement)) [...node.querySelectorAll("a, button")].find(isSame)?.focus({ preventScroll: true });
}

export const button = (act, value, label, attributes = {}) =>
  html("button", { type: "button", "data-act": act, "data-value": value, ...attributes }, label);

export const subjectLink = (id) => html("a", { href: `#${new URLSearchParams({ id })}`, "data-act": "open", "data-value": id }, breakable(id));

/** A long name breaks at its separators, and not in the middle of a word. */
export const breakable = (name) => name.split(/(?<=[_./])/).flatMap((part, index) => [index > 0 && html("wbr"), part]);

export const tag = (kind, text) => html("span", { class: `tag ${kind}` }, text);

export const tile = (label, value, note, kind = "") =>
  html(
    "div",
    { class: `tile ${kind}` },
    html("span", { class: "quiet" }, label),
    html("strong", {}, value),
    html("span", { class: "quiet" }, note),
  );

/** Each column is `{ heading, kind, sorted }`. Each row is `{ attributes, cells }`. */
export function table(columns, rows) {
  const headings = columns.map(({ heading, kind, sorted }) => html("th", { class: kind, scope: "col", "aria-sort": sorted }, heading));
  const cells = (values) => values.map((value, index) => html("td", { class: columns[index].kind }, value));
  return [html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows.map((row) => html("tr", row.attributes ?? {}, cells(row.cells))))];
}

export const choices = (act, options, chosen) =>
  options.map(([value, label]) => button(act, value, label, { "aria-pressed": String(value === chosen) }));

export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
