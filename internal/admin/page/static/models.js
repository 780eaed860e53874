// Each model's policies, shadows and reuse, from /admin/models, /admin/status, /admin/shadow and /admin/reuse.

import { bar, el, empty, failure, show, table } from "./dom.js";
import { count, duration, percent, plural, rate } from "./format.js";

// A fleet may serve a thousand adapters, so only the busiest models are shown.
const mostModels = 8;
const byName = (a, b) => a.localeCompare(b);

function busiest(models, nameOf, weightOf) {
  return models.toSorted((a, b) => weightOf(b) - weightOf(a)).slice(0, mostModels).sort((a, b) => byName(nameOf(a), nameOf(b)));
}

const leftOut = (models) => models.length > mostModels && el("p.note.foot", `The ${mostModels} busiest of ${count(models.length)} models.`);
const named = (policy, model, several) => [el("span.name", policy), " ", several && el("span.aside", model)];

function showArms(models, shown, arms) {
  const rows = shown.flatMap((model) => Object.entries(model.policies).map(([policy, share]) => {
    const arm = arms.get(model.name)?.find((a) => a.policy === policy);
    return [named(policy, model.name, models.length > 1), `${share}%`, rate(arm?.secs ? arm.requests / arm.secs : 0),
      percent(arm?.hit_rate, 1), duration(arm?.ttft_p50_secs), duration(arm?.ttft_p95_secs)];
  }));
  const columns = [["Routing, last minute"], ...["Share", "Req/s", "Hit rate", "TTFT", "p95"].map((title) => [title, "number"])];
  show("arms", rows.length ? table("Policies that route", columns, rows) : empty("No engine has named a model yet."), leftOut(models));
}

function showShadows(models, shown, answer) {
  if (answer instanceof Error) {
    show("shadows", failure(answer));
    return;
  }
  const rows = shown.flatMap((model) => model.shadows.map((policy) => {
    const s = answer.shadows.find((each) => each.model === model.name && each.policy === policy);
    const name = named(policy, model.name, models.length > 1);
    if (!s?.decisions) return [name, count(0), ...Array(4).fill(percent(null))];
    const gain = ["−", "", "+"][Math.sign(s.mean_gain_secs) + 1] + duration(Math.abs(s.mean_gain_secs));
    return [name, count(s.decisions), percent(s.agreement), percent(s.faster), percent(s.slower), gain];
  }));
  if (!rows.length) {
    show("shadows", el("p.note.foot", "To see what other policies would pick, at no risk, list them in ", el("code", "routing.shadow"), "."));
    return;
  }
  const columns = [["Shadows, since their start"], ...["Picks", "Same", "Faster", "Slower", "Gain"].map((title) => [title, "number"])];
  show("shadows", table("Shadow policies", columns, rows), el("p.note.foot",
    "Shadows pick but send nothing. Gain is the mean TTFT that they would have saved, by estimate.",
    answer.dropped > 0 && ` ${plural(answer.dropped, "decision")} went unseen under load.`));
}

export function showPolicies(answer, status, shadows) {
  if (answer instanceof Error) {
    show("arms", failure(answer));
    return;
  }
  const arms = Map.groupBy(status.arms, (arm) => arm.model);
  const shown = busiest(answer.models, (m) => m.name, (m) => (arms.get(m.name) ?? []).reduce((n, arm) => n + arm.requests, 0));
  showArms(answer.models, shown, arms);
  showShadows(answer.models, shown, shadows);
}

const stages = [
  ["reusable", "Reusable", "seen before"],
  ["held", "Held", "still on some replica"],
  ["predicted", "Predicted", "on the one chosen"],
  ["served", "Served", "by the engines’ count"],
];

export function showReuse(answer) {
  if (answer instanceof Error) {
    show("reuse", failure(answer));
    return;
  }
  const models = answer.models.filter((m) => m.prompt_tokens > 0);
  const funnels = busiest(models, (m) => m.model, (m) => m.prompt_tokens).map((m) => el("div.funnel",
    el("h3.name", m.model),
    el("dl", stages.map(([key, title, meaning]) => [el("dt", el("span", title), " ", el("span.aside", meaning)), el("dd.gauge", bar(m[key]), el("span", percent(m[key])))])),
    el("p.foot", m.diagnosis)));
  show("reuse", funnels.length ? funnels : empty("Once prompts arrive, this tells apart no reuse, eviction and poor routing."), leftOut(models));
}
