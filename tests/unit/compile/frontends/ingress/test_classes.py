"""Which Ingresses are ours."""

import pytest

from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from tests.support.documents import backend
from tests.support.ingress import host, ingress, ingress_class, path
from tests.support.world import World

FOREIGN = "example.com/other"
TAKING_OVER = {"contour": ContourSettings(class_names=("contour",))}


def web(class_name="", annotations=None):
    return ingress(
        "web", host("example.com", path("app")), ingressClassName=class_name, annotations=annotations
    )


def is_served(world):
    served = any(each.rules for _, each in world.model.hosts.items())
    assert served == (world.status("Ingress/web") is not None)
    return served


@pytest.mark.parametrize(
    ("documents", "settings", "ours"),
    [
        ([web("isoline")], {}, True),
        ([web("contour")], {}, False),
        ([web("contour")], TAKING_OVER, True),
        ([web("isoline")], TAKING_OVER, True),
        ([web("public"), ingress_class("public")], {}, True),
        ([web("public"), ingress_class("public", FOREIGN)], {}, False),
        ([web("public")], {"all_classes": True}, True),
        ([web()], {}, False),
        ([web()], {"from_files": True}, True),
        ([web(), ingress_class("isoline")], {}, False),
        ([web(), ingress_class("public", default=True)], {}, True),
        ([web(), ingress_class("contour", FOREIGN, default=True)], {}, False),
        ([web(), ingress_class("contour", FOREIGN, default=True)], TAKING_OVER, True),
        ([web("isoline", {"kubernetes.io/ingress.class": "nginx"})], {}, False),
        ([web("nginx", {"kubernetes.io/ingress.class": "nginx", "ingress.class": "isoline"})], {}, True),
        ([web("isoline")], {"only_gateway": Ref("Gateway", "default", "other")}, False),
    ],
)
def test_the_class_decides(documents, settings, ours):
    assert is_served(World(backend("app", 1), documents, **{"from_files": False} | settings)) == ours


def test_a_change_of_the_default_class_is_followed():
    world = World(backend("app", 1), web(), from_files=False)
    for default in (True, False):
        world.put(ingress_class("isoline", default=default))
        assert is_served(world) == default


def test_the_work_for_one_more_ingress_does_not_grow_with_the_others():
    def calls_for_one_more(count):
        def numbered(number):
            return ingress(f"web-{number}", host(f"{number}.example.com", path("app")), default="app")

        world = World(backend("app", 1), [numbered(number) for number in range(count)])
        before = world.pipeline.graph.calls
        world.put(ingress("web", host("example.com", path("app"))))
        return world.pipeline.graph.calls - before

    assert calls_for_one_more(50) == calls_for_one_more(5)
