"""Requests that are not text in and text out: embeddings, recordings and images."""

import base64
import io
import math
import wave

import pytest

from harness import ALIAS, SIM_MODEL

TEXTS = ["a red fox", "a blue sky"]


def recording(seconds):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(2 * 16_000 * seconds))
    return ("silence.wav", file.getvalue(), "audio/wav")


def test_embeddings_are_the_same_as_floats_and_as_base64(client):
    # The SDK asks for base64, and decodes it, unless it is given a format.
    packed = client.embeddings.create(model=SIM_MODEL, input=TEXTS, dimensions=32)
    plain = client.embeddings.create(model=SIM_MODEL, input=TEXTS, dimensions=32, encoding_format="float")

    assert [item.embedding for item in packed.data] == [item.embedding for item in plain.data]
    assert [len(item.embedding) for item in plain.data] == [32, 32]
    assert math.hypot(*plain.data[0].embedding) == pytest.approx(1)
    assert plain.usage.prompt_tokens == 6


def test_a_recording_is_transcribed_and_translated(client):
    transcript = client.audio.transcriptions.create(model=SIM_MODEL, file=recording(3), language="en")

    assert transcript.text.split()
    assert transcript.usage.seconds == 3
    assert client.audio.translations.create(model=SIM_MODEL, file=recording(3)).text.split()


def test_a_transcription_streams(client):
    chunks = client.audio.transcriptions.create(model=SIM_MODEL, file=recording(1), stream=True)

    text = "".join(chunk.choices[0]["delta"]["content"] for chunk in chunks)
    assert text == client.audio.transcriptions.create(model=SIM_MODEL, file=recording(1)).text


def test_an_alias_works_in_a_form(gateway_client):
    assert gateway_client.audio.transcriptions.create(model=ALIAS, file=recording(2)).usage.seconds == 2


def test_a_conversation_about_an_image_stays_warm(client, request):
    url = "data:image/png;base64," + base64.b64encode(request.node.name.encode() * 10_000).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    usages = []
    for _ in range(4):
        answer = client.chat.completions.create(model=SIM_MODEL, messages=messages, max_tokens=20)
        messages += [answer.choices[0].message, {"role": "user", "content": "And then?"}]
        usages.append(answer.usage)

    assert all(usage.prompt_tokens_details.cached_tokens >= usages[0].prompt_tokens for usage in usages[1:])
