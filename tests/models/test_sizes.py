"""Parameters and MACs, against those counted on the authors' code or published by timm and torchvision."""

import pytest
import torch

import agrizoo
from agrizoo.weights.complexity import count_macs

# One logit and 19, for three bands; then 1 band and 1 logit, 5 and 2, 10 and 3; then the MACs of the first two.
SEGMENTATION = {
    "lmffnet": (1_341_166, 1_346_692, 1_336_530, 1_346_063, 1_357_642, 1_558_114_160, 1_564_478_672),
    "reslmffnet": (1_341_166, 1_346_692, 1_336_530, 1_346_063, 1_357_642, 1_558_114_160, 1_564_478_672),
    "enet": (355_398, 357_990, 355_182, 355_686, 355_875, 361_906_944, 394_420_992),
    "segnet": (29_443_585, 29_453_971, 29_442_433, 29_445_314, 29_448_771, 30_635_458_560, 31_155_683_328),
    "dfanet": (2_176_848, 2_187_216, 2_176_704, 2_177_568, 2_178_504, 331_475_376, 363_989_424),
    "fassdnet": (2_844_469, 2_845_351, 2_844_181, 2_844_806, 2_845_575, 1_066_389_940, 1_069_099_444),
    "unetformer": (11_724_254, 11_726_558, 11_717_982, 11_730_654, 11_746_462, 2_246_308_352, 2_249_921_024),
    "fsfnet": (826_673, 827_267, 826_097, 827_282, 828_755, 318_026_112, 318_477_696),
    "lednet": (918_105, 922_821, 917_603, 918_797, 919_819, 1_070_881_206, 1_072_689_846),
    "esnet": (1_657_901, 1_659_071, 1_657_687, 1_658_108, 1_658_213, 2_287_611_648, 2_302_062_336),
    "unet": (13_395_329, 13_396_499, 13_394_177, 13_396_546, 13_399_491, 23_673_438_208, 23_731_240_960),
}


def shapes_only(name, **options):
    with torch.device("meta"):
        return agrizoo.create_model(name, **options).eval()


def parameters(model):
    return sum(weight.numel() for weight in model.parameters())


def macs(model, size):
    with torch.device("meta"):
        return count_macs(model, size)


@pytest.mark.parametrize("name", SEGMENTATION)
def test_segmentation(name):
    sizes = [(3, 1), (3, 19), (1, 1), (5, 2), (10, 3)]
    models = [shapes_only(name, in_chans=bands, num_classes=classes) for bands, classes in sizes]
    assert (*map(parameters, models), *(macs(model, 224) for model in models[:2])) == SEGMENTATION[name]


@pytest.mark.parametrize(
    ("name", "options", "size", "count", "operations"),
    [
        ("reslmffnet", {"kernel_size": 5}, 224, 3_071_214, 3_264_900_976),
        ("reslmffnet", {"depths": (5, 8)}, 224, 1_402_094, 1_746_173_808),
        ("lmffnet", {"depths": (3, 12)}, 224, 1_822_446, 1_932_427_120),
        ("fehrnet", {}, 224, 9_572_647, 3_282_409_952),
        ("fehrnet", {"num_classes": 19}, 256, 9_576_441, 4_287_227_402),
        ("lap_fehrnet", {}, 32, 10_877_527, 13_674_223_430),
        ("lapsrn", {"scale": 2}, 128, 435_344, 7_160_987_648),
        ("lapsrn", {"in_chans": 1}, 64, 870_112, 8_941_797_376),
        ("lapsrn", {"scale": 8}, 32, 1_304_880, 9_386_999_808),
        ("lapsrn", {"scale": 8, "luminance": False}, 32, 1_309_872, 9_490_022_400),
        ("srcnn", {"in_chans": 1}, 64, 57_281, 3_747_610_624),
        ("srcnn", {"scale": 8}, 32, 69_251, 4_531_945_472),
        # The authors' code shifts by the mean with convolutions, at 9 MACs for each pixel in and out.
        ("edsr", {"scale": 2}, 128, 1_369_859, 22_489_546_752 - 9 * (128**2 + 256**2)),
        ("edsr", {}, 64, 1_517_571, 8_123_682_816 - 9 * (64**2 + 256**2)),
        ("edsr", {"scale": 8, "in_chans": 1}, 32, 1_662_977, 4_454_940_672),
        ("edsr", {"scale": 8, "size": "full"}, 32, 45_450_243, 90_453_648_384 - 9 * (32**2 + 256**2)),
    ],
)
def test_variants_and_other_tasks(name, options, size, count, operations):
    model = shapes_only(name, **options)
    assert (parameters(model), macs(model, size)) == (count, operations)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("fehrnet", {"channel_attention": False}, 9_572_647 - 8_640),
        ("fehrnet", {"spatial_attention": False}, 9_572_647 - 392),
        ("hrnet_w18", {"num_classes": 5}, 19_260_249),
        ("vgg16", {}, 138_357_544),
        ("googlenet", {}, 6_624_904),
        ("resnet18", {}, 11_689_512),
        ("resnet34", {}, 21_797_672),
        ("resnet50", {}, 25_557_032),
        ("mobilenetv3", {}, 5_483_032),
    ],
)
def test_classifiers(name, options, count):
    assert parameters(shapes_only(name, **options)) == count
