"""The hashes that the verifier knows, and the order in which it takes questions."""

import asyncio
import threading

import pytest

from isoline.model.password_hashes import is_password
from isoline.provision import verifier
from tests.support.credentials import bcrypted, sha1

APR1 = {  # From `openssl passwd -apr1`.
    "": "$apr1$abc$BfqKdn9xFDWJPa3kcp/PH0",
    "a": "$apr1$x$16j9.5e7KiXmuYFAYpPJM/",
    "sixteen letters.": "$apr1$12345678$A8sZlSfDJpWDjoX0KGxWZ.",
    "pæra " * 9: "$apr1$r31./Zz$UQm1JVN74DDSPion7TjGx/",
}


@pytest.mark.parametrize(
    ("password", "hashed"),
    [
        *APR1.items(),
        ("apple", sha1("apple")),
        *(("apple", prefix + bcrypted("apple")[3:]) for prefix in ("$2a", "$2b", "$2y")),
        ("x" * 100, bcrypted("x" * 100)),
    ],
    ids=lambda each: each[:5],
)
def test_a_hash_has_its_password_and_no_other(password, hashed):
    assert is_password(password.encode(), hashed.encode())
    assert not is_password(f"y{password}".encode(), hashed.encode())


def test_a_malformed_salt_has_no_password():
    assert not is_password(b"apple", b"$2y$04$" + b"z" * 53)


def ask(*questions, abandoned=False):
    """Each is a password and its queues. All wait before the first is hashed. Returns answers and order."""
    hashed, all_wait = [], threading.Event()

    def check(password, _):
        all_wait.wait()
        hashed.append(password.decode())
        return password.startswith(b"right")

    async def run():
        one = verifier.Verifier(check)
        answers = asyncio.gather(
            *(
                one.answer(word.encode(), b"hash", names.encode().split(), lambda: abandoned)
                for word, names in questions
            )
        )
        await asyncio.sleep(0)
        all_wait.set()
        return await answers, one

    answers, one = asyncio.run(run())
    assert not (one._waiting or one._turns)
    return answers, hashed


@pytest.mark.parametrize(
    "guesser",
    [
        "shop users away eve",
        "shop users away eve{}",
        "shop users home eve",
        "shop others away eve{}",
        "blog users{} away eve",
    ],
)
def test_a_login_waits_for_one_guess_however_many_came_first(guesser):
    answers, hashed = ask(
        *((f"guess {n}", guesser.format(n)) for n in range(50)), ("right", "shop users home ann")
    )
    assert answers == [401] * 50 + [200]
    assert hashed.index("right") == 1


def test_one_password_is_hashed_once():
    questions = [("right", "shop users home ann"), ("wrong", "shop users home ann")]
    assert ask(*questions * 20) == ([200, 401] * 20, ["right", "wrong"])


def test_a_full_queue_refuses_only_its_own_client():
    answers, _ = ask(
        *((f"guess {n}", "shop users away eve") for n in range(130)), ("right", "shop users home ann")
    )
    assert answers == [401] * 128 + [429, 429, 200]


def test_a_question_that_waits_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(verifier, "_LONGEST_WAIT", 0)
    assert ask(("one", "shop users home ann"), ("two", "shop users home ann")) == ([401, 429], ["one"])


def test_nothing_is_hashed_for_a_client_that_has_left():
    assert ask(("right", "shop users home ann"), abandoned=True) == ([429], [])


def test_guessers_of_names_leave_room_for_another_address():
    guesses = [("guess", f"shop users away{n % 3} name{n}") for n in range(300)]
    answers, hashed = ask(*guesses, ("right", "shop users home ann"))
    assert answers == [401] * 256 + [429] * 44 + [200]
    assert hashed.index("right") <= 3


def test_no_user_gets_anothers_quick_verdict():
    assert ask(("guess", "shop users away x"), ("guess", "shop users away y")) == ([401, 401], ["guess"] * 2)
