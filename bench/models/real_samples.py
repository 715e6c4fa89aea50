"""Real pictures and sentences that need no download, and the pretrained models that take them.

The pictures come with scikit-image and scikit-learn, and the sentences are from Python's own documentation.
As a program, it exports one of the picture models, with an open batch.
"""

import re
import sys
from pydoc_data.topics import topics

import numpy as np

from bench.models.cases import Array

REPOSITORIES = {
    "resnet50": "timm/resnet50.a1_in1k",
    "vit": "google/vit-base-patch16-224",
    "minilm": "Xenova/all-MiniLM-L6-v2",
}
MODELS = list(REPOSITORIES)
CROPS, SENTENCES, TOKENS = 6, 64, 48


def _pictures(name: str) -> list[Array]:
    """For each photograph, random square crops."""
    from skimage import data, transform
    from sklearn.datasets import load_sample_images

    photographs = [
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
        *load_sample_images().images,
    ]
    photographs += [data.stereo_motorcycle()[0], data.camera()[..., None].repeat(3, 2)]
    mean, spread = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) if name == "resnet50" else ([0.5], [0.5])
    random = np.random.default_rng(0)

    def crop(picture: Array) -> Array:
        size = int(min(picture.shape[:2]) * random.uniform(0.5, 1))
        y, x = (random.integers(extent - size + 1) for extent in picture.shape[:2])
        scaled: Array = transform.resize(picture[y : y + size, x : x + size], (224, 224))
        scaled = (scaled - np.array(mean)) / np.array(spread)
        planes: Array = scaled.transpose(2, 0, 1).astype(np.float32)
        return planes

    return [np.stack([crop(picture) for _ in range(CROPS)]) for picture in photographs]


def _tokens(sentences: list[str]) -> dict[str, Array]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return dict(
        tokenizer(
            sentences,
            padding="max_length",
            max_length=TOKENS,
            truncation=True,
            return_tensors="np",
            return_token_type_ids=True,
        )
    )


def split(name: str) -> tuple[dict[str, Array], dict[str, Array]]:
    """Inputs to calibrate on, and inputs from other photographs or sentences to judge on."""
    if name != "minilm":
        pictures = _pictures(name)
        return {"image": np.concatenate(pictures[::2])}, {"image": np.concatenate(pictures[1::2])}
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{40,200}\.", text)))
    sentences = sentences[:: len(sentences) // (2 * SENTENCES)][: 2 * SENTENCES]
    return _tokens(sentences[::2]), _tokens(sentences[1::2])


def examples(inputs: dict[str, Array]) -> list[dict[str, Array]]:
    count = len(next(iter(inputs.values())))
    return [{name: array[row : row + 1] for name, array in inputs.items()} for row in range(count)]


def export(name: str, path: str) -> None:
    import timm
    import torch
    from transformers import ViTForImageClassification

    repository = REPOSITORIES[name]
    module: torch.nn.Module
    if name == "vit":
        module = ViTForImageClassification.from_pretrained(repository)
    else:
        module = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    torch.onnx.export(
        module.eval(),
        (torch.zeros(2, 3, 224, 224),),
        path,
        input_names=["image"],
        output_names=["logits"],
        opset_version=20,
        dynamic_shapes=({0: "batch"},),
    )


if __name__ == "__main__":
    export(*sys.argv[1:])
