"""libzmq, bare and inside the engines' publishers, against our four kinds of socket."""

import inspect
import random
import select

import msgspec
import pytest

import zmq

ANY_PORT = "tcp://127.0.0.1:*"
TOPIC = b"kv@test"
END = b"\xff" * 8
# On both sides of the short frame's limit, and of the buffers' sizes.
PAYLOADS = [random.Random(size).randbytes(size) for size in (0, 1, 255, 256, 70_000, 3_000_000, 5)]


def seq(n):
    return n.to_bytes(8, "big")


def bind(sock, endpoint=ANY_PORT):
    sock.bind(endpoint)
    return sock.last_endpoint.decode()


def has_output(peer):
    return bool(select.select([peer.process.stdout], [], [], 0.02)[0])


@pytest.fixture(params=["tcp", "ipc"])
def endpoint(request, ipc):
    return ANY_PORT if request.param == "tcp" else ipc


@pytest.mark.parametrize("kind", [zmq.SUB, zmq.XSUB], ids=["SUB", "XSUB"])
@pytest.mark.parametrize("way", ["we bind tcp", "we bind ipc", "we connect"])
def test_libzmq_subscribes_to_our_publisher(peer, socket, ipc, kind, way):
    sub = socket(kind)
    ours = peer("publish", bind(sub) if way == "we connect" else ipc if way == "we bind ipc" else ANY_PORT)
    live, _ = ours.read()
    if way != "we connect":
        sub.connect(live)
    if kind == zmq.SUB:
        sub.subscribe(b"kv@")
    else:
        sub.send(b"\x01kv@")

    def await_subscription():
        # A bound libzmq socket takes up a new peer only during a call.
        while ours.ask("count") == 0:
            assert not sub.poll(10)

    await_subscription()
    for n, payload in enumerate(PAYLOADS):
        ours.ask(f"publish {payload.hex()}")
        assert sub.recv_multipart() == [TOPIC, seq(n), payload]

    ours.ask("disconnect")
    await_subscription()
    ours.ask("withhold 00")
    ours.ask("publish 01")
    assert sub.recv_multipart() == [TOPIC, seq(len(PAYLOADS) + 1), b"\x01"]

    if kind == zmq.SUB:
        sub.unsubscribe(b"kv@")
    else:
        sub.send(b"\x00kv@")
    while ours.ask("count") == 1:
        assert not sub.poll(10)


@pytest.mark.parametrize("kind", [zmq.PUB, zmq.XPUB], ids=["PUB", "XPUB"])
@pytest.mark.parametrize("way", ["dial", "listen"])
def test_we_subscribe_to_libzmq(peer, socket, endpoint, kind, way):
    pub = socket(kind)
    if way == "dial":
        ours = peer("dial", bind(pub, endpoint), "kv@")
    else:
        ours = peer("listen", endpoint, "kv@")
        pub.connect(ours.read())
    if kind == zmq.XPUB:
        assert pub.recv() == b"\x01kv@"
    while not has_output(ours):
        pub.send_multipart([TOPIC, seq(999), b""])

    pub.send_multipart([b"another topic", seq(7), b""])
    for n, payload in enumerate(PAYLOADS):
        pub.send_multipart([TOPIC, seq(n), payload])
    while (first := ours.read()) == [999, ""]:
        pass
    assert [first, *(ours.read() for _ in PAYLOADS[1:])] == [[n, p.hex()] for n, p in enumerate(PAYLOADS)]


def test_we_answer_libzmqs_heartbeats(peer, socket):
    pub = socket(zmq.XPUB)
    pub.heartbeat_ivl, pub.heartbeat_timeout = 50, 1000
    ours = peer("dial", bind(pub), "")
    assert pub.recv() == b"\x01"
    # libzmq drops a peer that does not answer, which would show here as a cancelled subscription.
    assert not pub.poll(1500)
    pub.send_multipart([b"", seq(0), b"\x2a"])
    assert ours.read() == [0, "2a"]


def test_the_replay_port_is_not_taken_for_the_live_one(peer, socket):
    error = peer("dial", bind(socket(zmq.ROUTER)), "").read()["error"]
    assert "check the port" in error


@pytest.mark.parametrize("layout", ["topic", "bare"])
def test_libzmq_replays_from_our_publisher(peer, socket, layout):
    ours = peer("publish", ANY_PORT, *(["bare"] if layout == "bare" else []))
    _, replay = ours.read()
    for payload in PAYLOADS:
        ours.ask(f"publish {payload.hex()}")
    topic, no_topic = ([TOPIC], [b""]) if layout == "topic" else ([], [])

    dealer = socket(zmq.DEALER)
    dealer.connect(replay)
    dealer.send(b"a malformed request")
    for start, expected in [(0, [4, 5, 6]), (6, [6]), (7, [])]:
        dealer.send_multipart([b"", seq(start)])
        for n in expected:
            assert dealer.recv_multipart() == [b"", *topic, seq(n), PAYLOADS[n]]
        assert dealer.recv_multipart() == [b"", *no_topic, END, b""]

    req = socket(zmq.REQ)
    req.connect(replay)
    req.send(seq(6))
    assert req.recv_multipart() == [*topic, seq(6), PAYLOADS[6]]


@pytest.mark.parametrize("way", ["dial", "listen"])
def test_we_follow_the_engines_own_publisher(peer, engine, ipc, way):
    m = engine.module
    if way == "listen":
        ours = peer("listen", ANY_PORT, "kv@")
    settings = {"endpoint": ipc if way == "dial" else ours.read(), "replay_endpoint": ANY_PORT, "topic": "kv@test"}
    rank = [] if next(iter(inspect.signature(m.ZmqEventPublisher).parameters)) == "endpoint" else [0]
    publisher = m.ZmqEventPublisher(*rank, **settings, buffer_steps=300)
    sent = []

    def publish():
        batch = m.KVEventBatch(float(len(sent)), [m.AllBlocksCleared()])
        publisher.publish(batch)
        sent.append([len(sent), msgspec.msgpack.encode(batch).hex()])

    try:
        if way == "dial":
            ours = peer("dial", ipc, "kv@")
        while not has_output(ours):
            publish()
        for _ in range(400):
            publish()
        first = ours.read()
        assert [first, *(ours.read() for _ in sent[first[0] + 1 :])] == sent[first[0] :]

        for start, expected in [(0, sent[-300:]), (len(sent) - 2, sent[-2:]), (len(sent), [])]:
            replay = peer("replay", publisher._replay.last_endpoint.decode(), str(start))
            assert [replay.read() for _ in range(len(expected) + 1)] == [*expected, "end"]
    finally:
        publisher.shutdown()
