"""The search for float layers, on made-up errors and measurements in place of a model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.quantize.mixed_precision import PrecisionSearch
from ldrdeploy.quantize.scoring import Standing

LAYERS = [f"layer_{number}" for number in range(40)]
EVEN = dict.fromkeys(LAYERS, 1 / len(LAYERS))
FALLING = {name: 1 / (1 + place) for place, name in enumerate(LAYERS)}


def search(standing, errors=FALLING, work=EVEN):
    def error(layers):
        return sum(share for name, share in errors.items() if name not in layers)

    return PrecisionSearch(work, [(name,) for name in work], error, standing).run()


def needs(wanted, otherwise=Standing.PROVEN_OVER):
    return lambda layers: Standing.PROVEN_WITHIN if set(wanted) <= set(layers) else otherwise


def test_a_model_within_its_budget_is_not_even_ranked():
    assert PrecisionSearch(EVEN, [], None, needs([])).run() == ()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.sampled_from(LAYERS), min_size=1, max_size=3), st.permutations(LAYERS))
def test_up_to_three_fragile_layers_are_found_however_wrong_the_ranking(fragile, order):
    errors = dict(zip(order, FALLING.values(), strict=True))
    assert sorted(search(needs(fragile), errors)) == sorted(fragile)


@pytest.mark.parametrize("unresolved", [Standing.SEEMS_OVER, Standing.SEEMS_WITHIN])
def test_a_loss_that_may_be_chance_does_not_buy_a_float_model(unresolved):
    def standing(layers):
        return needs(LAYERS, unresolved if "layer_7" in layers else Standing.PROVEN_OVER)(layers)

    assert search(standing) == ("layer_7",)


@pytest.mark.parametrize(
    ("unresolved", "affordable"), [(Standing.SEEMS_OVER, 6), (Standing.SEEMS_WITHIN, 3)]
)
def test_a_loss_that_may_be_chance_is_removed_where_that_is_cheap(unresolved, affordable):
    assert search(needs(LAYERS[:affordable], unresolved)) == tuple(LAYERS[:affordable])
    assert search(needs(LAYERS[: affordable + 1], unresolved)) == ()


def test_a_proven_loss_is_removed_whatever_it_costs():
    assert search(needs(LAYERS)) == tuple(LAYERS)


def test_two_small_layers_are_preferred_to_one_large_one_that_errs_more():
    errors = {"large": 0.5, "small": 0.25, "tiny": 0.2}

    def standing(layers):
        removed = sum(errors[name] for name in layers)
        return Standing.PROVEN_WITHIN if removed > 0.4 else Standing.PROVEN_OVER

    assert search(standing, errors, {"large": 0.9, "small": 0.07, "tiny": 0.03}) == (
        "tiny",
        "small",
    )
