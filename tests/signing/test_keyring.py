import random

import pytest

from gateway.model.outcome import OperatorError
from gateway.policy.schema.identity import Identity
from gateway.signing.keyring import KeyRing, SigningKey

DAY = 86400
IDENTITY = Identity()


@pytest.fixture
def rotating():
    old, new = SigningKey.generate(0), SigningKey.generate(100)
    return KeyRing.only(old, 0).add(new, 100), old.id, new.id


def stages(ring, now):
    ring = ring.current(IDENTITY, now)
    return [ring.stage(key, now) for key in ring.keys]


def test_a_key_is_published_then_used_and_the_old_one_retired_later(rotating):
    ring, old, new = rotating
    assert stages(ring, 100) == ["active", "new"]
    ring = ring.observe({old, new}, DAY, 200)
    assert stages(ring, 200 + DAY) == ["active", "published"]
    assert stages(ring, 210 + DAY) == ["retiring", "active"]
    assert stages(ring, 200 + 2 * DAY) == ["retiring", "active"]
    assert [key.id for key in ring.current(IDENTITY, 210 + 2 * DAY).keys] == [new]


def test_a_key_that_is_never_seen_published_never_signs(rotating):
    ring, old, _ = rotating
    assert stages(ring.observe({old}, DAY, 200), 1000 * DAY) == ["active", "new"]


def test_an_upload_that_is_rolled_back_stops_the_rotation(rotating):
    ring, old, new = rotating
    ring = ring.observe({old, new}, DAY, 200).observe({old}, DAY, 300)
    assert ring.active(10 * DAY).id == old


def test_the_wait_covers_the_longer_cache_lifetime_of_an_earlier_upload(rotating):
    ring, old, new = rotating
    ring = ring.observe({old}, 7 * DAY, 200).observe({old, new}, DAY, 300)
    assert ring.active(7 * DAY).id == old
    assert ring.active(7 * DAY + 200).id == new


def test_a_directory_that_lists_only_the_new_key_is_followed_at_once(rotating):
    ring, _, new = rotating
    assert ring.observe({new}, DAY, 200).active(200).id == new


def test_one_rotation_at_a_time_and_it_can_be_cancelled(rotating):
    ring, old, _ = rotating
    with pytest.raises(OperatorError, match="under way"):
        ring.add(SigningKey.generate(101), 101)
    assert [key.id for key in ring.cancel(101).keys] == [old]
    with pytest.raises(OperatorError, match="No rotation"):
        ring.cancel(101).cancel(101)


def test_a_clock_behind_the_keys_still_signs_with_the_oldest():
    key = SigningKey.generate(500)
    assert KeyRing.only(key, 500).add(SigningKey.generate(501), 501).active(0).id == key.id


@pytest.mark.parametrize("seed", range(10))
def test_no_cached_copy_lacks_the_signing_key_however_late_the_uploads(seed):
    chance, cache = random.Random(seed), 20
    identity = Identity(directory_cache=cache, signature_lifetime=5)
    ring = KeyRing.only(SigningKey.generate(0), 0)
    served, used = [{ring.keys[0].id}], []
    for now in range(1500):
        ring = ring.current(identity, now)
        if not ring.coming(now) and chance.random() < 0.05:
            ring = ring.add(SigningKey.generate(now), now)
        uploaded = chance.random() < 0.05
        served.append({key.id for key in ring.keys} if uploaded else served[-1])
        if chance.random() < 0.2:
            ring = ring.observe(served[-1], cache, now)
        used.append(ring.active(now).id)
        assert all(used[-1] in copy for copy in served[-cache - 1 :])
        assert set(used[-5:]) <= served[-1]  # requests still on their way
    assert len(set(used)) > 5
