import yaml

from tests.support.contour_site import Site
from tests.support.docs import examples


def test_the_examples_do_what_the_manual_says():
    documents = [each for text in examples("httpproxy.md") for each in yaml.safe_load_all(text)]
    for each in documents:
        each["metadata"].setdefault("namespace", "default")
    with Site(echo_backends=True) as site:
        site.become(documents)
        seen = site.get("shop.example.com", "/blog/news", tls=True).seen
        assert (seen["namespace"], seen["service"], seen["path"]) == ("marketing", "blog", "/news")
        assert [site.get("shop.example.com", tls=each).fate for each in (True, False)] == ["shop", 301]
        assert not [each for _, report in site.model.reports.items() for each in report.findings]
