// The three headline figures, from /admin/status.

import { chart } from "./chart.js";
import { el, show } from "./dom.js";
import { duration, percent, rate } from "./format.js";

const idle = "No answers in the last minute.";

function figure(id, title, value, aside, drawing, note) {
  const [, number, unit] = value.match(/^([\d.,–]+)(.*)$/);
  return el("section.figure", { id },
    el("h2", title),
    el("p.reading", el(number === "–" ? "strong.unknown" : "strong", number, el("small", unit)), aside),
    drawing,
    el("p.note", note));
}

// counters quotes what the engines' metrics say, which covers a longer time than the headline does.
function counters({ models = [] }) {
  const known = models.filter((m) => m.served != null);
  const tokens = known.reduce((sum, m) => sum + m.prompt_tokens, 0);
  const served = known.reduce((sum, m) => sum + m.served * m.prompt_tokens, 0);
  return tokens ? ` The engines’ own counters say ${percent(served / tokens)} over five minutes.` : "";
}

function hitRate({ recent, history }, reuse) {
  let note = "Prompt tokens found in cache, by the engines’ own count.";
  if (recent.hit_rate == null) note = idle;
  else if (recent.reported === 0) note = `Predicted: the answers carry no count of cached tokens.${counters(reuse)}`;
  else if (recent.reported < 0.995) note = `The engines counted ${percent(recent.reported)} of these tokens. The rest is predicted.`;
  return figure("hit-rate", "Cache hit rate", percent(recent.hit_rate, 1),
    recent.reported != null && recent.reported < 0.5 ? el("span.tag.warn", "predicted") : el("span", "last minute"),
    chart(history, { label: "Hit rate", line: (p) => p.hit_rate, top: 1, write: percent }), note);
}

function firstToken({ recent, history }) {
  let note = "Streamed requests, from arrival here to their first event.";
  if (recent.ttft_p50_secs == null) note = recent.hit_rate == null ? idle : "Only a stream shows its first token, and none came in the last minute.";
  return figure("ttft", "Time to first token", duration(recent.ttft_p50_secs),
    [el("span.key", "median"), el("span.key.upper", `p95 ${duration(recent.ttft_p95_secs)}`)],
    chart(history, { label: "Median and p95", line: (p) => p.ttft_p50_secs, upper: (p) => p.ttft_p95_secs, write: duration }), note);
}

function saved({ recent, total, history }) {
  return figure("saved", "Prefill time saved", duration(total.prefill_saved_secs),
    el("span", `since start, ${duration(recent.prefill_saved_secs)} in the last minute`),
    chart(history, { label: "Seconds saved each second", line: (p) => p.prefill_saved_secs / p.secs, write: (v) => `${v < 1 ? +v.toPrecision(2) : rate(v)} s each second` }),
    "Cached tokens, priced at each replica’s observed speed.");
}

export function showFigures(status, reuse) {
  show("figures", hitRate(status, reuse), firstToken(status), saved(status));
}
