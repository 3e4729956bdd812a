"""The built-in architectures and their released weights. Classes are named by strings, so listing loads no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from agrizoo.spec import About, Resize

OWN_CODE = "its user's own code"
IMAGENET = "imagenet"


class HubBackbone(NamedTuple):
    """Other people's weights for an architecture's backbone, which come without a head."""

    tag: str
    repository: str
    """`org/repo@commit`."""
    sha256: str
    about: About


@dataclass(frozen=True)
class Architecture:
    """A network that can be built by name, and what its card says about it."""

    name: str
    task: str
    title: str
    network: Any
    """Its class as `module:name`, in the task's package in `agrizoo.models`. For a custom network, a function."""
    source: str
    notes: tuple[str, ...] = ()
    """For its card: how it differs from the paper or from the authors' code, and its limits."""
    tags: Mapping[str, str | Mapping[str, str] | None] = field(default_factory=dict)
    """Released weights, with the default first. The spec of each is bundled. The value says where its tensors are:
    bundled too (None), in a Hub repository (`org/repo@commit`), or in other released weights (`{submodule:
    "arch.tag"}`).
    """
    imagenet_backbone: bool = False
    """Whether `<name>.imagenet` exists, with a pretrained backbone and the rest randomly initialised."""
    hub_backbone: HubBackbone | None = None
    """The weights that the architecture exists for. `pretrained=True` loads them, with a randomly initialised head."""
    needs_float32: bool = False
    """Whether lower precision would change its result, at a threshold or in max-unpooling indices."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The fields of a new model's spec that differ from the defaults of its task."""

    @property
    def released(self) -> list[str]:
        return [f"{self.name}.{tag}" for tag in self.tags]

    @property
    def all_tags(self) -> list[str]:
        """The tags of the released weights, followed by that of the pretrained backbone if there is one."""
        return [*self.tags, self.backbone_tag] if self.backbone_tag else list(self.tags)

    @property
    def backbone_tag(self) -> str | None:
        if self.hub_backbone:
            return self.hub_backbone.tag
        return IMAGENET if self.imagenet_backbone else None

    @property
    def built_in(self) -> bool:
        return isinstance(self.network, str)


def _entry(task: str, name: str, title: str, network: str, source: str, *notes: str, **more: Any) -> Architecture:
    return Architecture(name, task, title, network, source, notes, **more)


_segmenter, _classifier, _upscaler = (partial(_entry, task) for task in ("segmentation", "classification", "superres"))
_EXTRA_UNITS = "Units beyond the default `depths` repeat the block's last dilation, because no others are published."
_NO_DEAD_LAYER = "The reference code declares a 1x1 convolution that segmentation never uses. It is left out."
_TIMM = "It is timm's network, unchanged."
_RESNET = "He et al., CVPR 2016"
_JI_AND_YANG = "Ji & Yang, Computers, Materials & Continua 84(2), 2025, doi 10.32604/cmc.2025.064166"
_RECONSTRUCTION = (
    "**It is a reconstruction** from the paper's text. The authors published no code, and the text does not give the "
    "backbone's width, the shallow branches' layers, the fusion, the reduction ratio or the head.",
    "We chose HRNet-W18, shallow feature maps that are passed on unchanged, fusion by a sum, a reduction ratio of 16 "
    "and a linear head. With LapSRN and five classes, that is 43.51 MB in float32, and the paper reports 43.47 MB. "
    "This supports the choices, but does not prove them.",
    "Channel attention has two shared 1x1 convolutions, as in CBAM. The text describes one convolution and a "
    "ReLU, which would limit the attention weights to the range from 0.5 to 1.",
)

ARCHITECTURES = (
    _segmenter(
        "scoutnet",
        "ScoutNet",
        "scoutnet:ScoutNet",
        "the agrizoo developers, on the MobileNetV3 of Howard et al., ICCV 2019",
        "It is our own network, with no paper. It is the one to choose for field work and for fine-tuning.",
        "Its backbone is timm's MobileNetV3-Large up to stride 16, without squeeze-and-excitation.",
        tags={"canopy": None, "soy_weeds": None, "coffee_lesions": None, "cropland": None},
        imagenet_backbone=True,
    ),
    _segmenter(
        "scoutnet_tiny",
        "ScoutNet-Tiny",
        "scoutnet_tiny:ScoutNetTiny",
        "the agrizoo developers",
        "It is our own network, with no paper. It is the one to choose when speed matters most.",
        "It has no pretrained backbone. To train it for your own classes, distil a ScoutNet with `--teacher`.",
        tags={"canopy": None},
        defaults={"tile": 1536},  # Its feature maps are small, and larger tiles spend less on their margins.
    ),
    _segmenter(
        "reslmffnet",
        "ResLMFFNet",
        "reslmffnet:ResLMFFNet",
        "Ulku, Journal of Real-Time Image Processing 21:101, 2024, doi 10.1007/s11554-024-01474-0",
        "Its kernels are 3x3, as in the paper. `kernel_size=5` gives the larger network of the released code.",
        "It returns logits. The released code ends in a sigmoid.",
        "SEM-B units end in a 1x1 convolution, and fusion modules normalise before their 1x1 convolution. "
        "This follows the code. The paper's text omits both.",
        _EXTRA_UNITS,
        tags={"canopy": None, "soy_weeds": None, "coffee_lesions": None, "cropland": None},
    ),
    _segmenter(
        "lmffnet",
        "LMFFNet",
        "lmffnet:LMFFNet",
        "Shi et al., IEEE Transactions on Neural Networks and Learning Systems, 2022",
        "It has no dropout by default. The copy in Ulku's repository has dropout.",
        _EXTRA_UNITS,
        tags={"canopy": None},
    ),
    _segmenter(
        "enet",
        "ENet",
        "enet:ENet",
        "Paszke et al., arXiv:1606.02147, 2016",
        "It is the PyTorch version that Ulku ran. The authors' Torch7 version has a PReLU slope per channel, other "
        "inner widths, some biases and a 2x2 head.",
        "Its downsampling blocks use 2x2 pooling, as the authors' do. The 3x3 windows of the PyTorch version "
        "overlap, which leaves the result of unpooling undefined.",
        _NO_DEAD_LAYER,
        "It takes at most 15 bands.",
        tags={"canopy": None},
        needs_float32=True,
    ),
    _segmenter(
        "segnet",
        "SegNet",
        "segnet:SegNet",
        "Badrinarayanan et al., IEEE Transactions on Pattern Analysis and Machine Intelligence, 2017",
        "It is not initialised with VGG weights. This follows Ulku's code.",
        "It has no dropout by default. `dropout=0.5` adds it after each pooling and unpooling, as Ulku does.",
        needs_float32=True,
    ),
    _segmenter(
        "dfanet",
        "DFANet",
        "dfanet:DFANet",
        "Li et al., CVPR 2019",
        "It is the unofficial network of 2.18 M parameters that Ulku ran. It does not reproduce the DFANet paper's "
        "network, which has 7.8 M.",
        "Each backbone's attention map has its own projection. The reference code sends two through the same one.",
        tags={"canopy": None},
    ),
    _segmenter(
        "fassdnet",
        "FASSD-Net",
        "fassdnet:FASSDNet",
        "Rosas-Arias et al., ICPR 2020",
        "Its layers are those of the authors' code. It returns logits, where Ulku's copy ends in a sigmoid.",
        "It upsamples with `align_corners=True`, as the authors do. That shifts its mask by up to three pixels, "
        "depending on the image size. On thin leaves, its accuracy therefore differs between image sizes.",
        tags={"canopy": None},
    ),
    _segmenter(
        "unetformer",
        "UNetFormer",
        "unetformer:UNetFormer",
        "Wang et al., ISPRS Journal of Photogrammetry and Remote Sensing, 2022",
        "`forward` returns one tensor. The auxiliary head, with its weight of 0.4, is in `training_outputs`, and "
        "counts among the parameters.",
        "Feature maps are padded by reflection to a whole number of attention windows. The authors' code intends "
        "this, but fails at 224 px. With an input side under 160 px, a feature map is too small to reflect, so its "
        "edge is repeated.",
        "Its ImageNet backbone is timm's `resnet18.a1_in1k`. The authors use semi-weakly supervised weights.",
        imagenet_backbone=True,
    ),
    _segmenter(
        "fsfnet",
        "FSFNet",
        "fsfnet:FSFNet",
        "Kim, Park and Chi, IEEE Access, 2020",
        "It is the authors' network. Ulku ran an adapted classifier without the decoder, so the FSFNet results in "
        "that paper are for another network.",
        _NO_DEAD_LAYER,
    ),
    _segmenter(
        "lednet",
        "LEDNet",
        "lednet:LEDNet",
        "Wang et al., ICIP 2019",
        "With one logit, its two class branches have no ReLU. With a ReLU, no probability could fall below 0.5.",
        "In training on a batch of one, the global branch normalises with its running statistics.",
        _NO_DEAD_LAYER,
        "It takes at most 31 bands.",
    ),
    _segmenter(
        "esnet",
        "ESNet",
        "esnet:ESNet",
        "Wang et al., PRCV 2019",
        "The three branches of a PFCU share one batch normalisation, as in the authors' code. So it normalises "
        "differently in training and in evaluation.",
        _NO_DEAD_LAYER,
        "It takes at most 15 bands.",
    ),
    _segmenter(
        "unet",
        "U-Net",
        "unet:UNet",
        "Ronneberger et al., MICCAI 2015",
        "It is the padded, batch-normalised and bilinear version that Ulku ran, not the original.",
        "Ulku's 14.79 M parameters include four transposed convolutions that are never called. They are left out.",
        "It has no dropout by default. `dropout=0.5` gives the second of Ulku's two versions.",
    ),
    _segmenter(
        "unet_resnet18",
        "U-Net/ResNet-18",
        "smp_unet:SmpUNet",
        "Iakubovskii, segmentation-models-pytorch",
        "It is that library's U-Net, unchanged. Neither Ulku nor Ji & Yang use it. `encoder=` takes any of the "
        "library's encoders.",
        "The encoders `resnet18`, `resnet34` and `resnet50` have ImageNet weights here.",
        imagenet_backbone=True,
    ),
    _segmenter(
        "threshold",
        "Threshold",
        "threshold:Threshold",
        "common practice, with the excess green of Woebbecke et al., 1995, and the NDVI of Rouse et al., 1974",
        "Neither Ulku nor Ji & Yang use it, and it has nothing to train. `index=` chooses the index or band, and "
        "`cut=` sets the threshold.",
        "Excess green is 2 green - red - blue on values from 0 to 1. Woebbecke et al. first divide by their sum.",
        "It takes two classes.",
        tags={"exg": None, "ndvi": None},
        needs_float32=True,
        defaults={"classes": ("soil", "plant"), "num_classes": 2, "mean": (0.0,) * 3, "std": (1.0,) * 3},
    ),
    _classifier(
        "fehrnet",
        "FEHRNet",
        "fehrnet:FEHRNet",
        _JI_AND_YANG,
        *_RECONSTRUCTION,
        "`channel_attention=False` and `spatial_attention=False` give the paper's ablations.",
        tags={"rice_diseases": None},
        imagenet_backbone=True,
        defaults={"num_classes": 5, "resize": Resize(256)},
    ),
    _classifier(
        "lap_fehrnet",
        "Lap-FEHRNet",
        "fehrnet:LapFEHRNet",
        _JI_AND_YANG,
        *_RECONSTRUCTION,
        "It is one module: LapSRN upscales from 32 px to 256 px, and FEHRNet normalises and classifies the result.",
        tags={"rice_diseases": {"lapsrn": "lapsrn.x8", "fehrnet": "fehrnet.rice_diseases"}},
        imagenet_backbone=True,
        defaults={"num_classes": 5, "resize": Resize(32), "mean": (0.0,) * 3, "std": (1.0,) * 3},
    ),
    _classifier(
        "fehrnet_lite",
        "FEHRNet-Lite",
        "fehrnet_lite:FEHRNetLite",
        "the agrizoo developers, after Ji & Yang 2025, on the MobileNetV3 of Howard et al., ICCV 2019",
        "It is our own network, with no paper. Ji & Yang name a lighter classifier as future work.",
        "It keeps FEHRNet's spatial attention on shallow features, and its channel attention over four scales. It has "
        "no HRNet: its backbone is timm's MobileNetV3-Large, up to the first block at stride 32.",
        tags={"rice_diseases": None},
        imagenet_backbone=True,
        defaults={"num_classes": 5},
    ),
    _classifier(
        "hrnet_w18",
        "HRNet-W18",
        "baselines:HRNetW18",
        "Wang et al., IEEE Transactions on Pattern Analysis and Machine Intelligence, 2020",
        "It is timm's network, with the ImageNet head.",
        tags={"imagenet": "timm/hrnet_w18.ms_aug_in1k@7e2c5583769f54514fd87e3ba9de408e33eaba0f"},
    ),
    _classifier(
        "vgg16",
        "VGG16",
        "baselines:VGG16",
        "Simonyan and Zisserman, ICLR 2015",
        "It is timm's network, whose first two dense layers are convolutions. At 224 px that is the same function.",
        tags={"imagenet": "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"},
    ),
    _classifier(
        "googlenet",
        "GoogLeNet",
        "baselines:GoogLeNet",
        "Szegedy et al., CVPR 2015",
        "It is torchvision's network, which has batch normalisation, and 3x3 kernels where the paper has 5x5.",
        "The two auxiliary heads are left out.",
    ),
    _classifier(
        "resnet18",
        "ResNet-18",
        "baselines:ResNet18",
        _RESNET,
        _TIMM,
        tags={"imagenet": "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"},
    ),
    _classifier(
        "resnet34",
        "ResNet-34",
        "baselines:ResNet34",
        _RESNET,
        _TIMM,
        tags={"imagenet": "timm/resnet34.a1_in1k@0e8757122c4c09b15fb9300c0fd09b3fe89e28bf"},
    ),
    _classifier(
        "resnet50",
        "ResNet-50",
        "baselines:ResNet50",
        _RESNET,
        "It is timm's network, whose bottlenecks have their stride in the 3x3 convolution and not in the first 1x1.",
        tags={"imagenet": "timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef"},
    ),
    _classifier(
        "mobilenetv3",
        "MobileNetV3",
        "baselines:MobileNetV3",
        "Howard et al., ICCV 2019",
        "It is timm's MobileNetV3-Large, at width 1.0.",
        tags={
            "imagenet": "timm/mobilenetv3_large_100.ra_in1k@96f46a1c52932f27492dff66c72378eb99b443a7",
            "bean_diseases": None,
        },
    ),
    _classifier(
        "dinov2",
        "DINOv2",
        "dinov2:DinoV2",
        "Oquab et al., arXiv:2304.07193, 2023, with the registers of Darcet et al., arXiv:2309.16588, 2023",
        "It is timm's ViT-S/14. It is the one to choose for few labels: `train` keeps it frozen, and fits only a head.",
        "The head is our own. It is linear, on the class token, the centre-weighted mean and the deviation of the "
        "patch tokens of each of the last four blocks.",
        "Its input is 224 px, and not the 518 px of the last stage of its pretraining.",
        hub_backbone=HubBackbone(
            "lvd142m",
            "timm/vit_small_patch14_reg4_dinov2.lvd142m@c04b5193082a8d5b0c4856c7937384a48136c5de",
            "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
            About(
                license="Apache-2.0",
                credit="DINOv2 by Meta AI (Oquab et al. 2023), from timm/vit_small_patch14_reg4_dinov2.lvd142m.",
            ),
        ),
    ),
    _upscaler(
        "lapsrn",
        "LapSRN",
        "lapsrn:LapSRN",
        "Lai et al., CVPR 2017",
        "It has the layout of the PyTorch port, which matches the model size that Ji & Yang give. The authors' own "
        "version has biases, 3x3 feature upsamplers, and five convolutions per level at x8.",
        "The feature upsamplers are initialised like the other convolutions. The port's bilinear initialisation "
        "makes the outputs explode.",
        "It takes and returns colour: the network upscales luminance, and chroma is upscaled bicubically. Other "
        "bands are upscaled one by one. `luminance=False` gives it a channel for each band.",
        "`forward` returns the last level. `training_outputs` has them all. `scale` is 2, 4 or 8.",
        tags={"x4": None, "x2": None, "x8": None},
    ),
    _upscaler(
        "srcnn",
        "SRCNN",
        "srcnn:SRCNN",
        "Dong et al., IEEE Transactions on Pattern Analysis and Machine Intelligence, 2016",
        "It is the 9-5-5 network on all bands, which matches the model size that Ji & Yang give.",
        "The bicubic upscaling is part of it, and its convolutions are padded. `scale` is 2 to 8.",
    ),
    _upscaler(
        "edsr",
        "EDSR",
        "edsr:EDSR",
        "Lim et al., CVPR Workshops, 2017",
        'It is the authors\' baseline model. `size="full"` gives their large one. Ji & Yang do not say which they ran.',
        "Values run from 0 to 1, not to 255. `scale` is 2, 3, 4 or 8; the authors list no x8.",
    ),
)
