import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import agrizoo

CANOPY = "reslmffnet.canopy"
BASE = agrizoo.create_model(CANOPY)


def changed(model):
    base = BASE.state_dict()
    return {name for name, tensor in model.state_dict().items() if not torch.equal(tensor, base[name])}


@pytest.mark.parametrize("options", [{"num_classes": 5}, {"num_classes": 1}, {"classes": ["leaf", "lesion"]}])
def test_other_classes_replace_only_the_head(options):
    model = agrizoo.create_model(CANOPY, **options)
    assert changed(model) == {"decoder.gate.weight", "decoder.score.weight"}
    assert (model.spec.trained, model.spec.scores, model.spec.about.trained_on) == (False, (), "")
    assert model.spec.about.license == BASE.spec.about.license and "CC-BY-SA-4.0" in BASE.spec.about.license


@pytest.mark.parametrize("options", [{"num_classes": 2}, {"classes": ["soil", "plant"]}, {"bands": "R,G,B"}])
def test_the_same_classes_and_bands_change_nothing(options):
    model = agrizoo.create_model(CANOPY, **options)
    assert (changed(model), model.spec) == (set(), BASE.spec)


def test_classes_in_another_order_keep_their_logits():
    model, image = agrizoo.create_model(CANOPY, classes=["Plant", "soil"]), torch.randn(1, 3, 40, 40)
    torch.testing.assert_close(model(image), BASE(image).flip(1))
    assert model.spec.trained


@settings(max_examples=6)
@given(st.permutations(range(3)))
def test_bands_in_another_order_give_the_same_output(order):
    model = agrizoo.create_model(CANOPY, bands=[BASE.spec.bands[index] for index in order])
    image = torch.randn(1, 3, 40, 40)
    torch.testing.assert_close(model(image[:, order]), BASE(image), rtol=1e-3, atol=1e-3)
    assert model.spec.mean == tuple(BASE.spec.mean[index] for index in order)


@pytest.mark.parametrize("options", [{"bands": "nir,red,green,blue"}, {"in_chans": 5}])
def test_added_bands_keep_what_was_learned(options, field, eager):
    model, pixels = agrizoo.create_model(CANOPY, **options), field[0]
    wider = pixels[..., [0, 0, 1, 2] if "bands" in options else [0, 1, 2, 0, 0]]
    assert (eager(model, wider) == eager(BASE, pixels)).mean() > 0.95
    assert not model.spec.trained


def test_new_bands_get_the_weights_of_removed_bands():
    weight = BASE.stem[0].conv.weight
    torch.testing.assert_close(agrizoo.create_model(CANOPY, in_chans=1).stem[0].conv.weight, weight.sum(1, True))
    model = agrizoo.create_model(CANOPY, bands="nir,green,red")
    torch.testing.assert_close(model.stem[0].conv.weight, weight.flip(1))


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["red", "green", "blue", "nir", "rededge", "thermal"]), min_size=1, unique=True))
def test_every_layer_that_sees_the_image_matches_bands_by_name(bands):
    model = agrizoo.create_model(CANOPY, bands=bands)
    assert model(torch.randn(1, len(bands), 16, 16)).isfinite().all()
    for band in set(bands) & set(BASE.spec.bands):
        old, new = BASE.spec.bands.index(band), bands.index(band)
        for name, width in (("ffm_a", 32), ("ffm_b1", 128), ("ffm_b2", 256)):
            before, after = (getattr(each, name).act.bn.running_var for each in (BASE, model))
            assert after[width + new] == before[width + old]
