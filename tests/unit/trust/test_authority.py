from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from isoline.trust import authority

START = datetime(2030, 1, 1, tzinfo=UTC)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.integers(1, 6 * 24), min_size=1, max_size=5))
def test_a_proxy_that_is_days_behind_always_trusts_the_signer(hours):
    now, authorities, signers = START, authority.renewed([], START), set()
    while now < START + timedelta(days=800):
        known_to_proxy = authorities
        now += timedelta(hours=max(hours[now.day % len(hours)], 24))
        authorities = authority.renewed(authorities, now)
        signer = authority.signer(authorities, now)
        assert signer in known_to_proxy
        assert signer.certificate.not_valid_after_utc - now > timedelta(days=90)
        assert len(authorities) <= 2
        signers.add(signer)
    assert len(signers) == 4


def test_after_years_of_downtime_a_fresh_authority_signs():
    later = START + timedelta(days=1000)
    (fresh,) = authority.renewed(authority.renewed([], START), later)
    assert fresh.certificate.not_valid_before_utc < later < fresh.certificate.not_valid_after_utc
    assert authority.signer([fresh], later) == fresh


def test_stored_authorities_read_back_and_damaged_ones_are_left_out():
    old, new = authority.renewed(authority.renewed([], START), START + timedelta(days=300))
    assert authority.load(authority.dump([old, new])) == [old, new]
    wrong_key = old.certificate_pem() + new.key_pem()
    mangled = authority.dump([old]).replace(b"MII", b"!!!")
    assert authority.load(wrong_key + mangled + authority.dump([new])) == [new]
    assert authority.load(b"\xff nonsense") == []


def test_no_key_is_in_the_bundle_or_in_a_repr():
    authorities = authority.renewed([], START)
    assert "PRIVATE" not in authority.trust_bundle(authorities)
    assert "key=" not in repr(authorities)
