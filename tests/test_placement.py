import pytest

from raysst.engine.placement import Capacity, Placement, Share, place


@pytest.mark.parametrize(
    ("capacity", "members", "expected"),
    [
        (Capacity([Share(2)]), 2, Placement(Share(1), 1)),
        (Capacity([Share(2)]), 3, Placement(Share(0.5), 1)),
        (Capacity([Share(32)]), 2, Placement(Share(8), 8, scorers=2)),
        (Capacity([Share(4, 1)]), 3, Placement(Share(0, 0.33), 1)),
        (Capacity([Share(0), Share(4, 1), Share(4, 1)]), 2, Placement(Share(0, 1), 1)),
    ],
)
def test_members_share_out_what_the_cluster_has(capacity, members, expected):
    assert place(capacity, members, None, None) == expected
