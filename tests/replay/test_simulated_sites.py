"""Small versions of the benchmark's simulated sites."""

import pytest

from benchmarks import simulated_month as sites


@pytest.mark.parametrize(
    ("traffic", "pages", "returning"), [(sites.two_years, 700, 0.005), (sites.month, 10, 0.4)]
)
def test_the_recommendation_is_near_the_best_and_an_armed_cache_bears_it_out(
    traffic, pages, returning, tmp_path
):
    requests = list(traffic(pages, returning, seed=1))

    result = sites.replayed(requests, tmp_path / "access.log")

    best = result.recommended
    assert best.saved >= 0.9 * sites.best_of_a_dense_grid(requests).saved
    assert sites.armed(requests, result.conclusion.settings, tmp_path) == (best.saved, best.wrong)
