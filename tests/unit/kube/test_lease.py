import asyncio

from isoline.kube.lease import Election
from tests.support.api_server import ApiServer, in_event_loop, refuse, running, until


def candidate(client, name, story, duration):
    async def lead():
        story.append(f"{name} leads")
        try:
            await asyncio.Event().wait()
        finally:
            story.append(f"{name} stops")

    return Election(client, "default", "isoline", name, duration).run(lead)


def lease(server):
    return server.objects["leases", "default", "isoline"]["spec"]


@in_event_loop
async def test_a_leader_that_stops_hands_over_without_an_expiry():
    story = []
    async with ApiServer() as server, server.client() as client:
        # The Lease would outlast this test's deadline.
        async with running(candidate(client, "a", story, 3000)) as [first]:
            await until(lambda: story)
            async with running(candidate(client, "b", story, 3)):
                await until(lambda: len(server.calls("GET")) >= 4)
                assert story == ["a leads"]
                first.cancel()
                await until(lambda: "b leads" in story)
                assert story == ["a leads", "a stops", "b leads"]
                assert (lease(server)["holderIdentity"], lease(server)["leaseTransitions"]) == ("b", 1)
        assert lease(server)["holderIdentity"] == ""


@in_event_loop
async def test_a_leader_that_is_cut_off_stops_and_another_takes_over():
    story = []
    async with ApiServer() as server, server.client(token="a") as a, server.client(token="b") as b:
        async with running(candidate(a, "a", story, 3)):
            await until(lambda: story)
            server.intercept = lambda r: refuse(503) if r.headers["Authorization"] == "Bearer a" else None
            async with running(candidate(b, "b", story, 3)):
                await until(lambda: "b leads" in story)
                assert story == ["a leads", "a stops", "b leads"]
        assert lease(server)["leaseTransitions"] == 1


@in_event_loop
async def test_a_leader_stops_when_the_lease_names_another():
    story = []
    async with ApiServer() as server, server.client() as client:
        async with running(candidate(client, "a", story, 3)):
            await until(lambda: story)
            server.put("leases", "isoline", spec={"holderIdentity": "b", "leaseDurationSeconds": 3000})
            await until(lambda: story == ["a leads", "a stops"])
        assert lease(server)["holderIdentity"] == "b"


@in_event_loop
async def test_a_restarted_leader_resumes_at_once():
    story = []
    async with ApiServer() as server, server.client() as client:
        server.put("leases", "isoline", spec={"holderIdentity": "a", "leaseDurationSeconds": 3000})
        async with running(candidate(client, "a", story, 3000)):
            await until(lambda: story == ["a leads"])
