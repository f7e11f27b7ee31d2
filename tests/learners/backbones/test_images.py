"""Tiny, untrained networks of real architectures, against Transformers' own classifiers."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from penex.data.images import ImageArray
from penex.learners.frontends import Pretrained

SQUARE = {"height": 32, "width": 32}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": SQUARE}
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = TOWER | {"image_size": 32, "patch_size": 8, "initializer_range": 0.5}
TWO_TOWERS = {"vision_config": VIT, "text_config": TOWER | {"vocab_size": 8}}
STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
# The model's type: its settings, its processor's name, and the processor's settings.
NETWORKS = {
    "beit": (VIT, "Beit", {"size": SQUARE, "do_center_crop": False}),
    "clip": (TWO_TOWERS, "CLIP", CROPPED),
    "convnext": (STAGES | {"num_stages": 2}, "ConvNext", {"size": {"shortest_edge": 32}}),
    "deit": (VIT, "DeiT", {"size": {"height": 40, "width": 40}, "crop_size": SQUARE}),
    "dinov2": (VIT, "Bit", CROPPED),
    "dinov2_with_registers": (VIT, "Bit", CROPPED),
    "efficientnet": (
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
        "EfficientNet",
        {"size": SQUARE, "rescale_offset": True},
    ),
    "ijepa": (VIT, "ViT", {"size": SQUARE}),
    "mobilevit": (
        {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
        "MobileViT",
        CROPPED,
    ),
    "poolformer": (STAGES | {"num_encoder_blocks": 2}, "PoolFormer", CROPPED),
    "resnet": (STAGES | {"embedding_size": 8}, "ConvNext", {"size": {"shortest_edge": 32}}),
    "siglip": (TWO_TOWERS, "Siglip", {"size": SQUARE}),
    "swin": (
        {"embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 2, "image_size": 32},
        "ViT",
        {"size": SQUARE},
    ),
    "vit": (VIT, "ViT", {"size": SQUARE}),
    "vit_mae": (VIT, "ViT", {"size": SQUARE}),
}
IMAGES = np.random.default_rng(0).integers(256, size=(3, 6, 9, 3), dtype=np.uint8)
IMAGES = IMAGES.repeat(8, 1).repeat(8, 2)


def save_network(family, folder, **changes):
    settings, name, sizes = NETWORKS[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, architectures=[], **settings)
    auto = transformers.AutoModelForImageClassification
    auto = transformers.AutoModel if family in ("clip", "siglip", "vit_mae") else auto
    model = auto.from_config(config)
    processor = getattr(transformers, f"{name}ImageProcessorPil")(**sizes | changes)
    pixels = processor(list(map(Image.fromarray, IMAGES)), return_tensors="pt")["pixel_values"]
    for layer in model.modules():  # untrained statistics would let the signal fade to nothing
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.ones_(layer.weight)
    if family in ("efficientnet", "mobilevit"):
        model(pixels)
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, pixels


@torch.no_grad()
def own_features(family, model, pixels):
    if family == "siglip":
        return model.get_image_features(pixels).pooler_output
    if family == "vit_mae":
        model.config.mask_ratio = 0.0
        return model(pixels).last_hidden_state[:, 0]
    seen = []
    head = model.visual_projection if family == "clip" else model.classifier
    head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1)))
    model.get_image_features(pixels) if family == "clip" else model(pixels)
    return seen[0]


def features(frontend, images=IMAGES):
    return frontend.features(ImageArray(images), np.arange(len(images)), "cpu")


@pytest.mark.parametrize("family", [each for each in NETWORKS if each != "poolformer"])
def test_features_are_those_that_the_networks_own_head_reads(family, tmp_path):
    expected = own_features(family, *save_network(family, tmp_path / "network")).numpy()
    assert np.ptp(expected, axis=0).max() > 0.01 * np.abs(expected).max()  # the images differ
    frontend = Pretrained(str(tmp_path / "network"))
    found = features(frontend)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())

    frontend.save(tmp_path / "copy")
    copy = Pretrained("gone", copy=tmp_path / "copy")
    np.testing.assert_allclose(features(copy), found, atol=1e-5)
    assert copy.revision == frontend.revision is not None


def test_a_network_without_a_pooler_gives_the_mean_of_its_map(tmp_path):
    model, pixels = save_network("poolformer", tmp_path)
    expected = model.poolformer(pixels).last_hidden_state.mean((2, 3)).detach()
    np.testing.assert_allclose(features(Pretrained(str(tmp_path))), expected, atol=1e-5)


def test_another_resolution_scales_the_resize_and_the_crop_alike(tmp_path):
    save_network("dinov2", tmp_path / "own")
    smaller = {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}
    expected = own_features("dinov2", *save_network("dinov2", tmp_path / "smaller", **smaller))
    found = features(Pretrained(str(tmp_path / "own"), side=16))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("crops", [True, False])
def test_images_of_any_shape_give_pixels_of_one_shape(crops, tmp_path):
    save_network("dinov2", tmp_path, do_center_crop=crops)
    frontend = Pretrained(str(tmp_path), frozen=False)
    shapes = [(1, 1, 1, 3), (1, 3, 3, 3), (1, 2, 10**6, 3), (1, 90, 30, 3)]
    found = {features(frontend, np.zeros(shape, np.uint8)).shape for shape in shapes}
    assert found == {(1, 3, 32, 32) if crops else (1, 3, 40, 40)}
