// The box that asks /admin/explain about a request.

import { ask } from "./api.js";
import { bar, byID, el, failure, show, table } from "./dom.js";
import { count, duration, plural, words } from "./format.js";

const mostRows = 8;
const reasons = {
  prefill: "it has the least left to compute",
  queue: "it has the least prefill queued",
  tier_load: "it has the least to load from slower tiers",
  in_flight: "it has fewer requests in flight",
  chance: "it won a tie",
  session: "the conversation is already there",
  hot_prefix: "a popular prefix is being spread",
  no_prefix: "the prompt has no prefix to go by",
};

let sampleOffered = false;
let latestQuestion = 0;

// offerSample fills the box once, unless somebody has already typed there.
export async function offerSample(model) {
  if (sampleOffered) return;
  sampleOffered = true;
  try {
    const sample = await ask("static/sample.json");
    const turns = sample.messages.map((message) => `    ${JSON.stringify(message)}`).join(",\n");
    byID("request").value ||= `{\n  "model": ${JSON.stringify(model)},\n  "messages": [\n${turns}\n  ]\n}`;
  } catch {
    sampleOffered = false;
  }
}

const targetName = (replica, rank) => (rank == null ? replica : `${replica}, rank ${rank}`);

function verdict(e) {
  if (e.rejected) return el("p.verdict.bad", `It would be refused: ${e.rejected}.`);
  const reason = reasons[e.steered] ?? reasons[e.decided_by];
  return el("p.verdict", e.waits ? "It would wait for " : "It would go to ", el("strong", targetName(e.winner, e.winner_rank)), reason && `: ${reason}`, ".");
}

function explanation(e) {
  const won = (t) => t.replica === e.winner && t.rank === e.winner_rank;
  const price = (t) => t.cost_secs ?? t.estimate.ttft_secs;
  const ranked = e.replicas.toSorted((a, b) => won(b) - won(a) || b.offered - a.offered || price(a) - price(b));
  const rows = ranked.slice(0, mostRows).map((t) => {
    const setAside = t.guard ?? (!t.offered && (t.state === "usable" ? "not offered" : t.state));
    return [
      [el("span.name", targetName(t.replica, t.rank)), " ", won(t) && el("span.tag.good", "chosen"), setAside && el("span.tag.warn", words(setAside))],
      el("span.gauge", bar(t.cached_tokens / e.prompt_tokens), el("span", count(t.cached_tokens))),
      count(t.in_flight), duration(t.estimate.queue_secs), duration(t.estimate.prefill_secs + t.estimate.tier_secs), duration(t.estimate.ttft_secs),
    ];
  });
  const columns = [["Replica"], ["Tokens cached"], ...["In flight", "Queue", "Prefill", "TTFT"].map((title) => [title, "number"])];
  const size = e.keys === "tokens" ? plural(e.prompt_tokens, "prompt token") : `About ${plural(e.prompt_tokens, "prompt token")}, matched on content`;
  return [
    verdict(e),
    el("p.note", `${size}. ${e.model} is routed by ${e.policy}.`),
    rows.length > 0 && table("Candidates", columns, rows),
    ranked.length > mostRows && el("p.note.foot", `The best ${mostRows} of ${count(ranked.length)}.`),
  ];
}

byID("explain").addEventListener("submit", async (event) => {
  event.preventDefault();
  const question = ++latestQuestion;
  const answer = await ask(`admin/explain${byID("route").value}`, byID("request").value).then(explanation, failure);
  if (question === latestQuestion) show("explanation", answer);
});

byID("request").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byID("explain").requestSubmit();
});
