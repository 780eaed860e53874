// Draws the history of a figure.

import { el } from "./dom.js";

const width = 600;
const height = 100;
const leastSecs = 30;

// roundUp returns the first of 1, 2, 3, 5, 10, 20 and so on that is not under value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 5, 10].find((step) => step * power >= value * 0.9999);
}

// runs splits a series where it has no value, so that a pause in traffic is a gap and not a slope.
function runs(history, valueOf) {
  const all = [[]];
  for (const point of history) {
    const value = valueOf(point);
    if (value == null) all.push([]);
    else all.at(-1).push([point.at_secs, value]);
  }
  return all.filter((run) => run.length);
}

// chart draws line with a fill, and upper, if given, as a thin line. Each takes a point and returns its value.
// The scale runs from zero to top, or to what the values need.
export function chart(history, { label, line, upper, top, write }) {
  const end = history.at(-1)?.at_secs ?? 0;
  const span = Math.max(end - (history[0]?.at_secs ?? 0), leastSecs);
  const [main, other] = [runs(history, line), upper ? runs(history, upper) : []];
  const values = [...main, ...other].flat().map(([, value]) => value);
  const highest = Math.max(0, ...values);
  top ??= highest ? roundUp(highest) : 1;

  const x = (secs) => (width * (1 - (end - secs) / span)).toFixed(1);
  const y = (value) => (height * (1 - value / top)).toFixed(1);
  const stroke = (run) => `M${run.map(([secs, value]) => `${x(secs)} ${y(value)}`).join("L")}h0`;
  const fill = (run) => `${stroke(run)}V${height}H${x(run[0][0])}Z`;
  const range = values.length ? `from ${write(Math.min(...values))} to ${write(highest)}` : "no values yet";

  return el("div.chart",
    el("div.axis", el("span", write(top))),
    el("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${label}: ${range}` },
      el("path.grid", { d: `M0 0H${width}M0 ${height / 2}H${width}M0 ${height}H${width}` }),
      el("path.area", { d: main.map(fill).join("") }),
      el("path.upper", { d: other.map(stroke).join("") }),
      el("path.line", { d: main.map(stroke).join("") })),
    el("div.axis", el("span", span < 120 ? `${span} s ago` : `${+(span / 60).toFixed(1)} min ago`), el("span", "now")));
}
