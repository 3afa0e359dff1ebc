// Builds elements. Strings become text nodes, so no name is ever read as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(3).filter((child) => child != null && child !== false);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces a node's children if they differ, so that focus and selected text outlive most updates. */
export function show(id, ...children) {
  const [node, next] = [byId(id), html("div", {}, ...children)];
  if (node.innerHTML !== next.innerHTML) node.replaceChildren(...next.childNodes);
}

export const tile = (label, value, note, kind = "") =>
  html(
    "div",
    { class: `tile ${kind}` },
    html("span", { class: "quiet" }, label),
    html("strong", {}, value),
    html("span", { class: "quiet" }, note),
  );

/** Each column is `[heading, class]`. Each row is `{ attributes, cells }`. */
export function table(columns, rows) {
  const cells = (tag, values) => values.map((value, index) => html(tag, { class: columns[index][1] }, value));
  return [
    html("thead", {}, html("tr", {}, cells("th", columns.map(([heading]) => heading)))),
    html("tbody", {}, rows.map((row) => html("tr", row.attributes ?? {}, cells("td", row.cells)))),
  ];
}

export const choices = (options, chosen, choose) =>
  options.map(([value, label]) =>
    html("button", { value, "aria-pressed": String(value === chosen), click: () => choose(value) }, label),
  );
