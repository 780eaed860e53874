// Builds and updates elements. Strings only ever become text nodes or attribute values, so no name can inject markup.

export const byID = (id) => document.getElementById(id);

const svgTags = new Set(["svg", "path", "rect"]);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// el("td.number", {title: "…"}, "12") makes an element. The attributes may be left out, and so are false children.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (value != null) node.setAttribute(key, value);
    }
  }
  node.append(...present(children));
  return node;
}

// show changes only what differs, so that focus, selection and scrolling outlast a refresh.
export function show(id, ...children) {
  patchChildren(byID(id), el("div", children));
}

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, i) => {
    const old = shown.childNodes[i];
    if (!old) shown.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else patch(old, child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
}

// table takes each column as [title, class], and each row as its cells' contents. On a phone a row becomes a block, and
// each cell shows its column's title.
export function table(label, columns, rows) {
  const heads = columns.map(([title, kind]) => el("th", { scope: "col", class: kind }, title));
  const cell = (content, i) => i
    ? el("td", { class: columns[i][1], "data-title": columns[i][0] }, content)
    : el("th", { scope: "row" }, content);
  return el("table", { "aria-label": label }, el("thead", el("tr", heads)), el("tbody", rows.map((row) => el("tr", row.map(cell)))));
}

// bar draws a share from 0 to 1. Its number belongs beside it, in text.
export function bar(share) {
  const width = `${(100 * Math.min(share || 0, 1)).toFixed(1)}%`;
  return el("svg.bar", { "aria-hidden": true }, el("rect", { width, height: "100%" }));
}

export const empty = (...words) => el("p.empty", words);
export const failure = (error) => el("p.empty.bad", error.message);
