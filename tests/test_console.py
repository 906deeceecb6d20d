from raysst.console import time_left


def test_the_time_left_follows_the_rate_of_the_work():
    assert time_left([(second, second / 100) for second in range(1, 41)]) == 60


def test_work_that_a_cache_or_a_checkpoint_spares_does_not_shorten_the_time_left():
    spared = [(0.0, 0.01), (0.1, 0.5)]
    assert time_left(spared) is None
    assert time_left([*spared, *((second, 0.5 + second / 100) for second in range(1, 11))]) == 40
