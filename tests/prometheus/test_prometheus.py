"""Prometheus and promtool, against the binary and the files in deploy/."""

import json
import math
import re
import subprocess
from urllib.request import Request, urlopen

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness import REPO, SIM_MODEL
from harness.process import PATIENCE_SECS

DASHBOARD = json.loads((REPO / "deploy/grafana/dashboards/inferrail.json").read_text())
QUERIES = {
    f"{panel['title']}/{target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
RULES = REPO / "deploy/prometheus"
DOCS = REPO / "docs"
DOCUMENTED_FAMILY = r"`(inferrail_\w*[a-z])[`{]"
# Features that the stack leaves off, and whose families it therefore lacks.
OPTIONAL_PAGES = ("admission.md", "cluster.md", "disaggregation.md", "kubernetes.md", "tenants.md", "tls.md")


def optional_families() -> set[str]:
    pages = (page for page in DOCS.glob("*.md") if page.name in OPTIONAL_PAGES)
    return {name for page in pages for name in re.findall(DOCUMENTED_FAMILY, page.read_text())}


def is_in_the_code(family: str) -> bool:
    """Some families are declared without their common prefix."""
    name = rf'"(inferrail_)?(cluster_|tenant_)?{re.sub("^inferrail_(cluster_|tenant_)?", "", family)}"'
    sources = (path for path in (REPO / "internal").rglob("*.go") if not path.name.endswith("_test.go"))
    return any(re.search(name, path.read_text()) for path in sources)


def promtool(*args, stdin=None):
    done = subprocess.run(["promtool", *args], input=stdin, capture_output=True, text=True, cwd=RULES)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_passes_the_config_and_its_rules():
    promtool("check", "config", "prometheus.yml")


def test_each_alert_fires_when_it_should():
    promtool("test", "rules", "alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text())
    assert alerts == re.findall(r"alertname: (\w+)", (RULES / "alerts_test.yml").read_text())


def test_promtool_passes_the_page(stack):
    page = stack.metrics.get("/metrics")
    assert "inferrail_ttft_seconds_bucket" in page
    promtool("check", "metrics", stdin=page)


def test_the_page_is_strict_openmetrics_when_asked_for(stack):
    request = Request(stack.metrics.url + "/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"})
    with urlopen(request, timeout=PATIENCE_SECS) as response:
        assert response.headers["Content-Type"].startswith("application/openmetrics-text")
        assert "inferrail_requests" in {
            family.name for family in text_string_to_metric_families(response.read().decode())
        }


@pytest.mark.parametrize("name", QUERIES)
def test_dashboard_query_returns_data(stack, name):
    expr = QUERIES[name].replace("$model", ".*").replace("$__rate_interval", "5m")
    stack.prometheus.process.wait_for(expr, lambda: any(map(math.isfinite, stack.query(expr))), patience_secs=10)


def test_the_dashboard_can_list_the_models(stack):
    (variable,) = (v for v in DASHBOARD["templating"]["list"] if v["name"] == "model")
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert stack.api(f"label/{label}/values", **{"match[]": series}) == [SIM_MODEL]


def test_every_series_that_an_alert_reads_exists(stack):
    selectors = set(re.findall(r"\b(?:inferrail_\w+|up)\b(?:\{[^}]*\})?", (RULES / "alerts.yml").read_text()))
    assert len(selectors) > 10
    absent = {selector.partition("{")[0] for selector in selectors if not stack.query(selector)}
    assert absent <= optional_families()


def test_the_docs_name_every_family(stack):
    families = set(re.findall(r"^# TYPE (inferrail_\w+)", stack.metrics.get("/metrics"), re.MULTILINE))
    documented = set(re.findall(DOCUMENTED_FAMILY, "".join(page.read_text() for page in DOCS.glob("*.md"))))
    assert families <= documented
    assert set(re.findall(DOCUMENTED_FAMILY, (DOCS / "metrics.md").read_text())) <= families | optional_families()
    assert [name for name in optional_families() - families if not is_in_the_code(name)] == []


def test_reuse_agrees_with_the_engines_counters(stack):
    request = Request(stack.admin_url + "/admin/reuse", headers={"Authorization": f"Bearer {stack.token}"})
    with urlopen(request, timeout=PATIENCE_SECS) as response:
        (shares,) = json.load(response)["models"]
    (hit_rate,) = stack.query("sum(vllm:prefix_cache_hits_total) / sum(vllm:prefix_cache_queries_total)")
    assert [shares["prompt_tokens"]] == stack.query("sum(vllm:prompt_tokens_total)")
    assert shares["reusable"] >= shares["held"] >= shares["predicted"] > 0
    assert shares["served"] == pytest.approx(hit_rate, abs=1e-3)
    by_counters = 'inferrail_reuse_served_tokens_total{source="engine"} > 0'
    stack.gateway.process.wait_for(by_counters, lambda: stack.query(by_counters))
