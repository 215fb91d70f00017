"""The short form of scripts/soak."""

from tests.harness.soak import Soak


def test_sessions_work_side_by_side_and_beside_heavy_queries(start_server, team):
    soak = Soak(start_server(*team.flags), team, sessions=12)
    soak.mix(seconds=6, pause=0)
    assert soak.tally().total() >= 12
    assert len(soak.latencies(calls=5)) == 5
