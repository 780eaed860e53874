"""The Responses API, whose state lives in the one engine that made each id."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from openai.types.responses import Response

from harness import SIM_MODEL
from harness.process import wait_for


def total(simulators, name):
    return sum(simulator.record()[name] for simulator in simulators)


def test_a_response_fits_the_sdks_schema(client):
    raw = client.responses.with_raw_response.create(model=SIM_MODEL, input="Hello", metadata={"shop": "7"})

    response = Response.model_validate(raw.http_response.json())
    assert response.status == "completed"
    assert response.metadata == {"shop": "7"}
    assert len(response.output_text.split()) == response.usage.output_tokens - 1


def test_a_stream_adds_up_to_the_response_that_is_stored(client):
    with client.responses.stream(model=SIM_MODEL, input="Hello", max_output_tokens=5) as stream:
        events = list(stream)
        final = stream.get_final_response()

    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert len(deltas) == 5
    assert "".join(deltas) == final.output_text == client.responses.retrieve(final.id).output_text
    assert final.incomplete_details.reason == "max_output_tokens"


def test_each_chain_stays_with_its_owner_among_several_engines(gateway_client):
    def chain(number):
        turns, previous = [], openai.omit
        for turn in range(4):
            stream = (number + turn) % 2 == 0
            raw = gateway_client.responses.with_raw_response.create(
                model=SIM_MODEL,
                instructions=f"Chain {number}. " + "Keep the ledger. " * 200,
                input="And then?",
                previous_response_id=previous,
                stream=stream,
            )
            response = list(raw.parse())[-1].response if stream else raw.parse()
            turns.append((raw.headers["x-inferrail-replica"], response))
            previous = response.id
        return turns

    with ThreadPoolExecutor(9) as pool:
        chains = list(pool.map(chain, range(9)))

    assert len({turns[0][0] for turns in chains}) > 1
    for turns in chains:
        assert len({replica for replica, _ in turns}) == 1
        first, last = turns[0][1], turns[-1][1]
        assert last.usage.input_tokens_details.cached_tokens > first.usage.total_tokens
        assert gateway_client.responses.retrieve(first.id).output_text == first.output_text


def test_a_background_response_is_polled_until_it_is_done(client):
    started = client.responses.create(model=SIM_MODEL, input="Hello", background=True)

    assert (started.status, started.output) == ("queued", [])
    assert wait_for("its text", lambda: client.responses.retrieve(started.id).output_text)


def test_a_background_stream_is_resumed(client):
    with client.responses.create(model=SIM_MODEL, input="Hello", background=True, stream=True) as stream:
        created = next(stream)

    rest = list(client.responses.retrieve(created.response.id, stream=True, starting_after=created.sequence_number))

    assert [event.sequence_number for event in rest] == list(range(1, len(rest) + 1))
    assert rest[-1].response.status == "completed"


def test_cancelling_stops_the_engine(client, simulators):
    aborted = total(simulators, "aborted")
    started = client.responses.create(model=SIM_MODEL, input="Hello", background=True, max_output_tokens=30_000)

    assert client.responses.cancel(started.id).status == "cancelled"
    assert client.responses.retrieve(started.id).status == "cancelled"
    assert total(simulators, "aborted") == aborted + 1


def test_an_id_that_nobody_made_is_not_found(client):
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve("resp_unknown")
    with pytest.raises(openai.NotFoundError):
        client.responses.cancel("resp_unknown")
    with pytest.raises(openai.NotFoundError):
        client.responses.create(model=SIM_MODEL, input="Hello", previous_response_id="resp_unknown")
