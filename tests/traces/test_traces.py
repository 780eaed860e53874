"""The binary's spans, as a collector gets them."""

import json

import openai
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import SIM_MODEL

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
MESSAGES = [{"role": "user", "content": "Keep this SECRET. " * 40}]


@pytest.fixture
def engine(launch):
    return launch.simulator()


@pytest.fixture
def gateway(launch, engine, collector, tmp_path):
    config = tmp_path / "inferrail.yaml"
    config.write_text(json.dumps({"observability": {"otlp_endpoint": collector.url, "access_log": "-"}}))
    return launch.gateway("--config", config, "--tokenizer", "builtin:sim", engine.url)


def ask(gateway, request_id, model=SIM_MODEL, **headers):
    headers |= {"x-request-id": request_id, "x-session-id": "SECRET", "authorization": "Bearer SECRET"}
    with gateway.client() as client:
        return client.chat.completions.create(model=model, messages=MESSAGES, max_tokens=2, extra_headers=headers)


def test_a_clients_trace_is_continued_with_the_routing_decision(gateway, collector):
    ask(gateway, "cold")
    usage = ask(gateway, "warm", traceparent=f"00-{TRACE_ID}-{PARENT_ID}-01").usage
    server, route, upstream = trace = collector.trace_of("warm")

    assert [(r.span.name, r.span.kind) for r in trace] == [
        ("POST /v1/chat/completions", Span.SPAN_KIND_SERVER),
        ("route", Span.SPAN_KIND_INTERNAL),
        ("upstream", Span.SPAN_KIND_CLIENT),
    ]
    assert (server.span.trace_id.hex(), server.span.parent_span_id.hex()) == (TRACE_ID, PARENT_ID)
    assert route.span.parent_span_id == upstream.span.parent_span_id == server.span.span_id
    assert route.span.end_time_unix_nano <= upstream.span.end_time_unix_nano <= server.span.end_time_unix_nano

    cached = usage.prompt_tokens_details.cached_tokens
    assert cached > 0
    expected = {
        "service.name": "inferrail",
        "http.response.status_code": 200,
        "gen_ai.request.model": SIM_MODEL,
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": 2,
        "inferrail.cached_tokens": cached,
    }
    assert {key: server.attributes[key] for key in expected} == expected
    expected = {
        "inferrail.policy": "fleet_cost",
        "inferrail.replica": upstream.attributes["inferrail.replica"],
        "inferrail.candidates": 1,
        "inferrail.prompt_tokens": usage.prompt_tokens,
        "inferrail.predicted_cached_tokens": cached,
    }
    assert {key: route.attributes[key] for key in expected} == expected
    assert route.attributes["inferrail.estimated_ttft_secs"] > 0
    assert upstream.attributes["inferrail.outcome"] == "succeeded"
    assert "SECRET" not in str(collector.received)


def test_failures_are_marked_and_the_last_spans_leave_at_a_stop(gateway, engine, collector):
    with pytest.raises(openai.NotFoundError):
        ask(gateway, "unknown", model="absent")
    engine.process.kill()
    with pytest.raises(openai.InternalServerError):
        ask(gateway, "dead")
    assert gateway.process.stop() == 0

    (unknown,), dead = collector.trace_of("unknown"), collector.trace_of("dead")[0]
    assert (unknown.span.status.code, unknown.attributes["inferrail.reason"]) == (Status.STATUS_CODE_UNSET, "not_found")
    assert dead.span.status.code == Status.STATUS_CODE_ERROR
    access_log = [json.loads(line) for line in gateway.process.stdout.read_text().splitlines()]
    assert {line["request_id"]: line["status"] for line in access_log} == {
        "unknown": 404,
        "dead": dead.attributes["http.response.status_code"],
    }


def test_a_collector_that_fails_and_returns_is_logged(gateway, collector):
    log = gateway.process
    collector.refusing = True
    ask(gateway, "lost")
    log.wait_for_line(log.stderr, "dropping spans")
    collector.refusing = False
    ask(gateway, "kept")
    assert len(collector.trace_of("kept")) == 3
    log.wait_for_line(log.stderr, "taking spans again")
