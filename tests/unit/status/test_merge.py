from hypothesis import given, settings
from hypothesis import strategies as st

from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.status.merge import status_patch

THEN, NOW = "2025-01-01T00:00:00Z", "2025-02-02T00:00:00Z"
OTHER = "example.test/other"


def condition(kind="Accepted", status="True", generation=1, time=None, message=""):
    fields = {
        "type": kind,
        "status": status,
        "reason": kind,
        "message": message,
        "observedGeneration": generation,
    }
    return fields | ({"lastTransitionTime": time} if time else {})


def parent(name, *conditions, controller=GATEWAY_CONTROLLER, **reference):
    return {
        "parentRef": {"name": name, **reference},
        "controllerName": controller,
        "conditions": list(conditions),
    }


def patch(current, wanted, generation=1, **options):
    return status_patch(current, wanted, namespace="web", generation=generation, now=NOW, **options)


def test_the_time_moves_only_when_a_condition_flips():
    current = {"conditions": [condition(time=THEN), condition("Programmed", time=THEN)]}
    wanted = {"conditions": [condition(generation=2, message="new"), condition("Programmed", "False", 2)]}
    assert patch(current, wanted, 2) == {
        "conditions": [
            condition(generation=2, time=THEN, message="new"),
            condition("Programmed", "False", 2, NOW),
        ]
    }


def test_the_servers_defaults_and_order_are_no_difference():
    held = [condition("ResolvedRefs", time=THEN), condition(time=THEN)]
    current = {
        "parents": [parent("b"), parent("a", *held, kind="Gateway", group="gateway.networking.k8s.io")]
    }
    assert (
        patch(current, {"parents": [parent("a", condition(), condition("ResolvedRefs")), parent("b")]}) == {}
    )


def test_nothing_is_written_over_a_newer_generation():
    newer = condition(generation=3, time=THEN)
    wanted = condition(status="False", generation=2)
    assert patch({"conditions": [newer]}, {"conditions": [wanted]}, 2) == {}
    assert patch({"parents": [parent("a", newer)]}, {"parents": [parent("a", wanted)]}, 2) == {}
    assert patch({"parents": [parent("a", newer)]}, None, 2) == {}
    assert patch({"listeners": [{"name": "http", "conditions": [newer]}]}, {"conditions": [wanted]}, 2) == {}


def test_another_controllers_entry_stays_whatever_its_generation():
    theirs = parent("a", condition(generation=9, time=THEN), controller=OTHER)
    assert patch({"parents": [theirs]}, {"parents": [parent("a", condition())]}) == {
        "parents": [theirs, parent("a", condition(time=NOW))]
    }


def test_foreign_conditions_stay_and_our_stale_ones_go():
    foreign = condition("example.test/Scanned", generation=7, time=THEN)
    held = [
        condition("PartiallyInvalid", time=THEN),
        foreign,
        condition("isoline.dev/Unsupported", time=THEN),
    ]
    merged = [foreign, condition(time=NOW)]
    assert patch({"conditions": held}, {"conditions": [condition()]}) == {"conditions": merged}
    assert patch({"parents": [parent("a", *held)]}, {"parents": [parent("a", condition())]}) == {
        "parents": [parent("a", *merged)]
    }


def test_stale_entries_go_without_any_memory_of_writing_them():
    theirs = parent("a", controller=OTHER)
    assert patch({"parents": [parent("a"), theirs]}, None) == {"parents": [theirs]}
    ancestor = {"ancestorRef": {"name": "a"}, "controllerName": GATEWAY_CONTROLLER, "conditions": []}
    assert patch({"ancestors": [ancestor]}, {"ancestors": []}) == {"ancestors": []}


def test_parents_differ_by_section_and_port():
    wanted = [parent("a", sectionName="http"), parent("a", port=80)]
    assert patch({"parents": [parent("a")]}, {"parents": wanted}) == {"parents": wanted}


def test_another_installations_parents_are_not_stale():
    current = {"parents": [parent("mine"), parent("theirs"), parent("mine", namespace="elsewhere")]}
    result = patch(current, None, owns_parent=lambda ref: ref == Ref("Gateway", "web", "mine"))
    assert result == {"parents": current["parents"][1:]}


def test_an_object_that_is_not_ours_is_left_alone():
    assert patch({}, None) == {}
    assert patch({}, {"parents": []}) == {}
    assert patch({"conditions": [condition(time=THEN)], "addresses": [{"value": "192.0.2.1"}]}, None) == {}


def test_a_gateway_loses_stale_listeners_and_addresses():
    def listener(name, routes, time=None):
        return {"name": name, "attachedRoutes": routes, "conditions": [condition(time=time)]}

    current = {
        "addresses": [{"value": "192.0.2.1"}],
        "listeners": [listener("a", 0, THEN), listener("b", 0, THEN)],
    }
    assert patch(current, {"addresses": [], "listeners": [listener("b", 1)]}) == {
        "addresses": None,
        "listeners": [listener("b", 1, THEN)],
    }


def test_addresses_alone_stay_when_they_are_not_mentioned():
    current = {"addresses": [{"value": "192.0.2.1"}], "attachedListenerSets": 2}
    assert patch(current, {"conditions": []}) == {"attachedListenerSets": None}


def test_limits_cut_our_part_and_never_anothers():
    theirs = [parent(f"p{i}", controller=OTHER) for i in range(31)]
    assert patch({"parents": theirs}, {"parents": [parent("a"), parent("b")]}) == {
        "parents": [*theirs, parent("a")]
    }
    foreign = [condition(f"example.test/C{i}", time=THEN) for i in range(7)]
    wanted = {
        "conditions": [condition(message="x" * 40_000), condition("Programmed")],
        "addresses": [{}] * 20,
    }
    assert patch({"conditions": foreign}, wanted) == {
        "conditions": [*foreign, condition(time=NOW, message="x" * 32768)],
        "addresses": [{}] * 16,
    }


def entries(controllers, time):
    kinds = st.sampled_from(["Accepted", "ResolvedRefs", "isoline.dev/Ready"])
    one = st.builds(condition, kinds, st.sampled_from(["True", "False"]), time=st.just(time))
    entry = st.builds(
        lambda name, conditions, controller: parent(name, *conditions, controller=controller),
        st.sampled_from("abc"),
        st.lists(one, unique_by=lambda c: c["type"]),
        st.sampled_from(controllers),
    )
    return st.lists(entry, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(entries([GATEWAY_CONTROLLER, OTHER], THEN), entries([GATEWAY_CONTROLLER], None))
def test_one_write_settles_a_status_and_keeps_what_is_foreign(held, wanted):
    written = {"parents": held} | patch({"parents": held}, {"parents": wanted})
    assert patch(written, {"parents": wanted}) == {}

    def of(controller, parents):
        return [entry for entry in parents if entry["controllerName"] == controller]

    assert of(OTHER, written["parents"]) == of(OTHER, held)
    names = sorted(entry["parentRef"]["name"] for entry in of(GATEWAY_CONTROLLER, written["parents"]))
    assert names == sorted({entry["parentRef"]["name"] for entry in wanted})
