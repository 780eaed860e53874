"""Anthropic's SDK, used as coding agents use it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import anthropic
import pytest
from anthropic.types import Message

from harness import ALIAS, HELLO, SIM_MODEL

TOOLS = [{"name": "note", "input_schema": {"type": "object", "properties": {"text": {"type": "string"}}}}]
ASK = {"model": SIM_MODEL, "max_tokens": 5, "messages": HELLO}


def prompt_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def test_a_message_is_the_same_whole_and_streamed(anthropic_client):
    whole = Message.model_validate(anthropic_client.messages.with_raw_response.create(**ASK).http_response.json())
    with anthropic_client.messages.stream(**ASK) as stream:
        pieces = list(stream.text_stream)
        streamed = stream.get_final_message()

    assert len(pieces) == streamed.usage.output_tokens == whole.usage.output_tokens == 5
    assert "".join(pieces) == whole.content[0].text
    assert streamed.stop_reason == whole.stop_reason == "max_tokens"


def test_counting_tokens_agrees_with_usage(anthropic_client):
    request = {"model": SIM_MODEL, "system": "Be brief.", "messages": HELLO, "tools": TOOLS}

    count = anthropic_client.messages.count_tokens(**request).input_tokens

    assert count == prompt_tokens(anthropic_client.messages.create(**request, max_tokens=1).usage)
    assert count > anthropic_client.messages.count_tokens(model=SIM_MODEL, messages=HELLO).input_tokens


def test_a_tool_is_called_and_its_result_sent_back(anthropic_client):
    forced = {**ASK, "tools": TOOLS, "tool_choice": {"type": "tool", "name": "note"}}
    with anthropic_client.messages.stream(**forced) as stream:
        message = stream.get_final_message()

    (call,) = message.content
    assert (message.stop_reason, call.name) == ("tool_use", "note")
    assert call.input == anthropic_client.messages.create(**forced).content[0].input

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Noted."}
    turns = [*HELLO, {"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]
    answer = anthropic_client.messages.create(**{**ASK, "messages": turns}, tools=TOOLS)
    assert answer.content[0].type == "text"
    assert answer.usage.cache_read_input_tokens > 0


def test_agents_stay_warm_though_their_billing_header_and_cache_marks_move(gateway):
    def agent(number):
        history, turns = [], []
        for turn in range(6):
            system = [
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={number}{turn:04x};"},
                {"type": "text", "text": f"Agent {number}. " + "Edit the code with care. " * 200},
            ]
            question = {"type": "text", "text": f"Step {turn}. " + "Read the next file. " * 20}
            marked = {"role": "user", "content": [{**question, "cache_control": {"type": "ephemeral"}}]}
            raw = client.messages.with_raw_response.create(
                model=ALIAS, max_tokens=20, system=system, tools=TOOLS, messages=[*history, marked]
            )
            message = raw.parse()
            history += [{"role": "user", "content": [question]}, {"role": "assistant", "content": message.content}]
            turns.append((raw.headers["x-inferrail-replica"], message.usage))
        return turns

    with gateway.anthropic_client() as client, ThreadPoolExecutor(6) as pool:
        agents = list(pool.map(agent, range(6)))

    assert len({turns[0][0] for turns in agents}) > 1
    for turns in agents:
        for (_, earlier), (_, later) in pairwise(turns):
            assert later.cache_read_input_tokens >= prompt_tokens(earlier)


def test_the_engines_refusal_is_the_sdks_exception(anthropic_client):
    with pytest.raises(anthropic.BadRequestError, match="max_tokens") as raised:
        anthropic_client.messages.create(**{**ASK, "max_tokens": 40_000})

    assert raised.value.body["type"] == "error"


def test_the_gateway_refuses_an_unknown_model_in_anthropics_shape(gateway):
    with gateway.anthropic_client() as client, pytest.raises(anthropic.NotFoundError, match="no-such-model") as raised:
        client.messages.count_tokens(model="no-such-model", messages=HELLO)

    assert raised.value.body["type"] == "error"
    assert raised.value.body["error"]["type"] == "not_found_error"


def test_the_gateway_reports_a_fleet_that_is_down_in_anthropics_shape(launch):
    simulator = launch.simulator()
    gateway = launch.gateway(simulator.url)
    simulator.process.kill()
    gateway.process.wait_for("/ready to fail", lambda: not gateway.is_ok("/ready"))

    with gateway.anthropic_client() as client, pytest.raises(anthropic.APIStatusError) as raised:
        client.messages.create(**ASK)

    assert raised.value.status_code == 503
    assert raised.value.body["type"] == "error"
    assert raised.value.body["error"]["type"] == "overloaded_error"


def test_an_error_in_the_middle_of_a_stream_is_raised_through_the_gateway(launch):
    simulator = launch.simulator()
    gateway = launch.gateway(simulator.url)
    simulator.set_fault("late-stream-error")

    with gateway.anthropic_client() as client, client.messages.stream(**ASK) as stream:
        assert next(stream.text_stream)
        with pytest.raises(anthropic.APIStatusError, match="simulated fault"):
            stream.until_done()

    assert simulator.record()["begun"] == 1
