import pytest

from isoline.view.curl import read_question

FORM = "content-type: application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" curl.test/a ", ("curl.test/a", None)),
        ("$ curl -sSLo out -m 5 a.test > file", ("a.test", None)),
        ("curl -skXPUT --url a.test -H'A: b' -H 'Gone:'", ("a.test", "PUT", "A: b")),
        ("curl --unknown 3 --resolve a.test:443:127.0.0.1 -I https://a.test", ("https://a.test", "HEAD")),
        ("curl -G -d a=1 --data b=2 a.test/?c", ("a.test/?c&a=1&b=2", None)),
        ("curl a.test \\\n --data-raw $'it\\'s' \\-A me", ("a.test", "POST", "user-agent: me", FORM)),
        ("curl --json {} -H 'Content-Type: a/b' a.test", ("a.test", "POST", "Content-Type: a/b")),
        ("curl -u a:b -b jar -T file a.test | grep -d x", ("a.test", "PUT", "authorization: Basic YTpi")),
    ],
)
def test_a_command_gives_the_request_that_curl_would_send(text, expected):
    url, method, headers = read_question(text)
    assert (url, method, *headers) == expected


def test_a_command_needs_a_url():
    with pytest.raises(ValueError, match="no URL"):
        read_question("curl -v")
