// Polls the admin API, and shows whether it answers.

import { ask, hasToken, setToken } from "./api.js";
import { byID, el, show } from "./dom.js";
import { offerSample } from "./explain.js";
import { showFigures } from "./figures.js";
import { count, duration, rate } from "./format.js";
import { showPolicies, showReuse } from "./models.js";
import { showReplicas } from "./replicas.js";

// Each replica that is listed takes the router's lock, so a large fleet is asked less often.
const leastPauseMillis = 1000;
const pauseMillisPerReplica = 8;

let pauseMillis = leastPauseMillis;
let answeredAt;

function showConnection(tone, state, trouble = "") {
  byID("connection").className = `state ${tone}`;
  show("connection", state);
  show("trouble", trouble);
  byID("trouble").hidden = !trouble;
  document.body.classList.toggle("stale", tone !== "good");
}

function showSummary({ recent, uptime_secs }) {
  show("summary",
    el("span", `${rate(recent.secs && recent.requests / recent.secs)} requests a second`),
    el(recent.failed ? "span.bad" : "span", `${recent.failed ? count(recent.failed) : "none"} failed in the last minute`),
    el("span", `up ${duration(Math.ceil(uptime_secs))}`));
}

// refresh needs /admin/status. If another route fails, its own section says so.
async function refresh() {
  const status = await ask("admin/status");
  const [replicas, index, models, shadows, reuse] = await Promise.all(
    ["replicas", "index", "models", "shadow", "reuse"].map((route) => ask(`admin/${route}`).catch((error) => {
      if (error.status === 0) throw error;
      return error;
    })));
  showSummary(status);
  showFigures(status, reuse);
  showReplicas(replicas, index);
  showPolicies(models, status, shadows);
  showReuse(reuse);
  if (models.models?.length) offerSample(models.models[0].name);
  pauseMillis = Math.max(leastPauseMillis, pauseMillisPerReplica * (replicas.replicas?.length ?? 0));
  answeredAt = new Date();
  document.querySelector("main").hidden = false;
  showConnection("good", "Live");
}

async function askForToken() {
  show("refusal", hasToken() && "The gateway did not accept that token.");
  setToken("");
  show("summary");
  showConnection("off", "Locked");
  document.querySelector("main").hidden = true;
  byID("login").hidden = false;
  byID("token").focus();
  await next(byID("login"), "submit");
  setToken(byID("token").value.trim());
  byID("login").reset();
  byID("login").hidden = true;
}

const next = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

byID("login").addEventListener("submit", (event) => event.preventDefault());

for (;;) {
  try {
    await refresh();
  } catch (error) {
    if (error.status === 401) {
      await askForToken();
      continue;
    }
    const age = answeredAt ? ` These figures are from ${answeredAt.toLocaleTimeString()}.` : "";
    showConnection("bad", error.status === 0 ? "Disconnected" : "Error", `${error.message}${age} Trying again.`);
  }
  await new Promise((resolve) => setTimeout(resolve, pauseMillis));
  if (document.hidden) await next(document, "visibilitychange");
}
