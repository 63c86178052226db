from tests.support.client import exchange
from tests.support.collectors import Collector
from tests.support.configured import configured
from tests.support.documents import backend
from tests.support.ingress import extension_service
from tests.support.live import eventually
from tests.support.nginx_controller import CLASS, app

CONFIG = """
ingressClassNames: [nginx]
accessLogService: {extensionService: default/collector}
tracing: {extensionService: default/collector}
"""


def test_paths_are_kept_out_of_logs_and_traces():
    with Collector() as collector, configured(CONFIG) as live:
        live.become(
            [CLASS, live.backends("app"), backend("collector", collector.port), app()],
            extension_service("collector", "collector"),
            app("unlogged", "/unlogged", enable_access_log="false"),
            app("untraced", "/untraced", enable_opentelemetry="false"),
        )
        with live.connect() as connection:  # On one connection, they are reported in order.
            for path in "/unlogged", "/untraced", "/last":
                exchange(connection, "example.com", path)

        def logged():
            return {entry.request.path for _, entry in collector.requests}

        def traced():
            return {span[2]["http.url"][18:] for span in collector.spans if "http.url" in span[2]}

        eventually(lambda: "/last" in logged() & traced())
        assert (logged(), traced()) == ({"/untraced", "/last"}, {"/unlogged", "/last"})
