from tests.support.judge import Client, Expectation, Target


def client(kind="http1", **target):
    """The answer is `old` until time 10, either until time 20, and `new` from then on."""
    expectation = Expectation("host", False, "old")
    expectation.become(["old", "new"], 10)
    expectation.become(["new"], 20)
    return Client(expectation, Target("envoy", "127.0.0.1", **target), kind)


def test_an_old_answer_is_right_only_for_a_request_sent_before_the_change_was_whole():
    assert client().objection("old", sent=19, received=25) is None
    assert "'old'" in client().objection("old", sent=21, received=25)


def test_a_proxy_that_is_cut_off_may_be_behind_but_may_not_fail():
    assert client(behind_since=5).objection("old", 30, 30) is None
    assert client(behind_since=25).objection("old", 30, 30)
    assert client(behind_since=5).objection("error: 503", 30, 30)


def test_a_connection_closes_only_when_its_proxy_is_retired():
    assert client().objection("reconnected", 30, 30)
    assert client(streams_end_at=40).objection("reconnected", 30, 30) is None


def test_a_stream_ends_only_after_the_drain():
    ended = "error: the stream ended: EOF"
    assert client("grpc-held").objection(ended, 30, 30)
    assert client("grpc-held", streams_end_at=40).objection(ended, 39, 39)
    assert client("grpc-held", streams_end_at=40).objection(ended, 41, 41) is None
    assert client("grpc", streams_end_at=40).objection(ended, 41, 41)
