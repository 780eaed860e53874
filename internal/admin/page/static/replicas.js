// The fleet, from /admin/replicas and /admin/index. A large one gets a map, a filter and pages.

import { bar, byID, el, empty, failure, show, table } from "./dom.js";
import { compact, count, duration, percent, words } from "./format.js";

const pageSize = 12;
// A report that is too old to route by is still worth showing, or the figure would flicker.
const oldestReportSecs = 5;
const tones = { usable: "good", full: "warn", silent: "warn", doubtful: "warn", cordoned: "off", leaving: "off", ejected: "bad", unhealthy: "bad" };
const urgency = { bad: 0, warn: 1, off: 2, good: 3 };
const byName = new Intl.Collator("en", { numeric: true }).compare;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

let fleet = [];
let page = 0;

// describe joins a replica with what the index holds for each of its ranks.
function describe(replica, targets = []) {
  const state = replica.leaving ? "leaving" : replica.state;
  const exact = targets.filter((t) => t.mode === "exact").length;
  return {
    ...replica,
    state,
    tone: tones[state] ?? "warn",
    held: sum(targets, (t) => t.blocks * t.block_size),
    capacity: sum(targets, (t) => t.capacity_blocks * t.block_size),
    mode: exact === 0 ? "approximate" : exact === targets.length ? "exact" : `exact on ${exact} of ${targets.length}`,
    reason: targets.find((t) => t.reason)?.reason,
  };
}

function row(r) {
  const detail = r.ejected_for_secs ? ` for ${duration(r.ejected_for_secs)}` : r.slow_start && r.state === "usable" ? ", warming" : "";
  const load = r.load?.fresh || r.load?.age_secs < oldestReportSecs ? r.load : null;
  const serves = r.models.length > 2 ? `${r.models[0]} and ${r.models.length - 1} more` : r.models.join(", ");
  return [
    [el("span.name", { title: r.url }, r.id), " ", el("span.aside", r.ranks > 1 ? `${serves}, ${r.ranks} ranks` : serves)],
    el(`span.state.${r.tone}`, words(r.state) + detail),
    count(r.in_flight),
    count(r.waiting + (load?.waiting ?? 0)),
    duration(r.queued_secs),
    el("span.gauge", bar(load?.kv_usage), el("span", percent(load?.kv_usage))),
    el("span.gauge.wide", bar(r.capacity && r.held / r.capacity), el("span", `${compact(r.held)} of ${compact(r.capacity)}`)),
    el(r.mode === "exact" ? "span.tag.good" : "span.tag", { title: r.reason }, r.mode),
  ];
}

function map() {
  const busiest = Math.max(1, ...fleet.map((r) => r.in_flight));
  const cells = fleet.map((r) => el("i", {
    class: r.tone === "good" ? `load-${Math.ceil((3 * r.in_flight) / busiest)}` : r.tone,
    title: `${r.id}: ${r.state}, ${r.in_flight} in flight`,
    "data-id": r.id,
  }));
  const key = (kind, meaning) => el("span", el(`i.${kind}`), meaning);
  return [
    el("div.map", { "aria-hidden": true }, cells),
    el("p.legend.note", { "aria-hidden": true },
      key("load-0", "idle"), key("load-3", "busiest"), key("warn", "strained"), key("bad", "down"), key("off", "taken out")),
  ];
}

function draw() {
  const large = fleet.length > pageSize;
  const wanted = large ? byID("filter").value.trim().toLowerCase() : "";
  const matches = fleet.filter((r) => [r.id, r.state, r.mode, ...r.models].some((text) => text.toLowerCase().includes(wanted)));
  if (large) matches.sort((a, b) => urgency[a.tone] - urgency[b.tone]);
  const lastPage = Math.max(Math.ceil(matches.length / pageSize) - 1, 0);
  page = Math.max(Math.min(page, lastPage), 0);
  const rows = matches.slice(page * pageSize, (page + 1) * pageSize);

  byID("filter").hidden = !large;
  byID("paging").hidden = lastPage === 0;
  byID("previous").ariaDisabled = page === 0;
  byID("next").ariaDisabled = page === lastPage;
  show("shown", `${count(page * pageSize + 1)} to ${count(page * pageSize + rows.length)} of ${count(matches.length)}, those in trouble first`);
  show("fleet-map", large && map());
  if (!rows.length) {
    show("replicas", empty(fleet.length ? "No replica matches the filter." : "No replicas yet. They appear here as the config or discovery names them."));
    return;
  }
  const columns = [["Replica"], ["Health"], ["In flight", "number"], ["Waiting", "number"], ["Queued prefill", "number"],
    ["KV in use", "spaced"], ["Tokens cached"], ["Index"]];
  const reasons = [...new Set(rows.map((r) => r.reason).filter(Boolean))];
  show("replicas", table("Replicas", columns, rows.map(row)), reasons.slice(0, 3).map((reason) => el("p.note.foot", `Approximate: ${reason}.`)));
}

export function showReplicas(replicas, index) {
  const error = [replicas, index].find((answer) => answer instanceof Error);
  if (error) {
    show("replicas", failure(error));
    return;
  }
  const targets = Map.groupBy(index.replicas, (t) => t.replica);
  fleet = replicas.replicas.map((r) => describe(r, targets.get(r.id))).sort((a, b) => byName(a.id, b.id));
  const states = [...Map.groupBy(fleet, (r) => r.state)].sort(([, a], [, b]) => b.length - a.length);
  show("fleet-note", states.map(([state, members]) => `${count(members.length)} ${words(state)}`).join(", "));
  draw();
}

function turnTo(number) {
  page = number;
  draw();
}

byID("previous").addEventListener("click", () => turnTo(page - 1));
byID("next").addEventListener("click", () => turnTo(page + 1));
byID("filter").addEventListener("input", () => turnTo(0));
byID("fleet-map").addEventListener("click", ({ target }) => {
  if (!target.dataset.id) return;
  byID("filter").value = target.dataset.id;
  turnTo(0);
});
