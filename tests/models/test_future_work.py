"""The networks that the two papers propose as future work."""

import torch

import agrizoo
from agrizoo.weights.complexity import count_macs, count_parameters


@torch.no_grad()
def test_cbam_weights_the_two_maps_that_enter_the_decoder():
    models, seen, image = [], [], torch.randn(1, 3, 32, 32)
    for cbam in (False, True):
        torch.manual_seed(0)
        models.append(agrizoo.create_model("reslmffnet", cbam=cbam).eval())
        models[-1].decoder.register_forward_pre_hook(lambda _, maps: seen.append(maps))
    plain, attending = models
    added = sum(2 * width * (width // 16) + 2 * 7 * 7 for width in (131, 259))
    assert count_parameters(attending) - count_parameters(plain) == added
    for weight in [*attending.attend_middle.parameters(), *attending.attend_deep.parameters()]:
        weight.zero_()  # Each of the two sigmoids is then a half.
    plain(image), attending(image)
    torch.testing.assert_close(list(seen[1]), [x / 4 for x in seen[0]])


def test_weights_from_before_an_argument_existed_keep_their_scores():
    assert agrizoo.create_model("reslmffnet.soy_weeds").spec.scores


def test_fehrnet_lite_needs_under_a_quarter_of_fehrnets_operations():
    assert count_macs(agrizoo.fehrnet_lite().eval(), 224) < 3_282_409_952 / 4
