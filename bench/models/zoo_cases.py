"""Architectures that Tare was not tuned for, each with the shape of its input. Needs no PyTorch."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Architecture:
    library: str
    name: str  # of the library's model or class, or in layer_modules.py
    shape: tuple[int, ...] = (8, 3, 224, 224)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def is_text(self) -> bool:
        return self.library == "transformers" and len(self.shape) == 2 and self.shape[1] <= 2048


def _timm(names: str, side: int = 224) -> dict[str, Architecture]:
    return {name: Architecture("timm", name, (8, 3, side, side)) for name in names.split()}


def _vision(names: str, *shape: int, **settings: Any) -> dict[str, Architecture]:
    return {name: Architecture("torchvision", name, shape, settings) for name in names.split()}


def _hub(name: str, *shape: int, **settings: Any) -> dict[str, Architecture]:
    return {name.removesuffix("Model").lower(): Architecture("transformers", name, shape, settings)}


_LAYERS = {"num_hidden_layers": 4}
_TEXT = _LAYERS | {"vocab_size": 8192}
_DECODER = _TEXT | {"hidden_size": 1024, "intermediate_size": 2816, "use_cache": False, "pad_token_id": 0}
_GROUPED = _DECODER | {"num_attention_heads": 8, "num_key_value_heads": 2}

ARCHITECTURES = {
    **_timm("regnety_016 regnetx_016 res2net50_26w_4s resnest26d seresnet50 ecaresnet26t skresnet18 dla34"),
    **_timm("hrnet_w18_small ghostnet_100 mobilenetv3_large_100 mobilenetv4_conv_small mixnet_s rexnet_100"),
    **_timm(
        "tf_efficientnetv2_b0 repvgg_a0 ese_vovnet19b_dw dpn68 nf_resnet26 resnetv2_50d_gn convnextv2_atto"
    ),
    **_timm("inception_next_tiny poolformer_s12 focalnet_tiny_srf mixer_s16_224 gmlp_ti16_224 resmlp_12_224"),
    **_timm("deit_small_patch16_224 beit_base_patch16_224 cait_xxs24_224 xcit_tiny_12_p16_224 pvt_v2_b1"),
    **_timm("tiny_vit_5m_224 efficientformer_l1 davit_tiny pit_ti_224 coatnet_nano_rw_224"),
    **_timm("eva02_tiny_patch14_224"),
    **_timm(
        "mobilevit_xs edgenext_x_small fastvit_t8 cspdarknet53 swinv2_tiny_window8_256 botnet26t_256", 256
    ),
    **_timm("inception_v3 xception41", 299),
    **_vision("alexnet vgg11 squeezenet1_1 mnasnet1_0", 8, 3, 224, 224),
    **_vision("lraspp_mobilenet_v3_large fcn_resnet50", 1, 3, 512, 512, weights_backbone=None),
    **_vision("r3d_18", 2, 3, 16, 112, 112),
    **_hub("DistilBertModel", 8, 256, n_layers=4, vocab_size=8192),
    **_hub(
        "DebertaV2Model",
        8,
        256,
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        **_TEXT,
    ),
    **_hub("MPNetModel", 8, 256, **_TEXT),
    **_hub("RoFormerModel", 8, 256, **_TEXT),
    **_hub("MobileBertModel", 8, 256, **_TEXT),
    **_hub("ModernBertModel", 2, 1024, pad_token_id=0, **_TEXT),
    **_hub("GPTNeoXModel", 1, 1024, num_attention_heads=16, **_DECODER),
    **_hub("Qwen3Model", 1, 1024, **_GROUPED),
    **_hub("MistralModel", 1, 2048, sliding_window=512, **_GROUPED),
    **_hub("Gemma2Model", 1, 1024, **_GROUPED),
    **_hub("Phi3Model", 1, 1024, **_GROUPED),
    **_hub("BloomModel", 1, 1024, hidden_size=1024, n_layer=4, n_head=16, vocab_size=8192, use_cache=False),
    **_hub("CLIPVisionModel", 8, 3, 224, 224, **_LAYERS),
    **_hub("HubertModel", 2, 80000, **_LAYERS),
    **_hub("Wav2Vec2ConformerModel", 2, 80000, **_LAYERS),
}
LAYERS = {
    "attention_128": Architecture("own", "attention", (3, 4, 16, 4096, 128)),
    "attention_causal": Architecture("own", "attention", (3, 4, 16, 4096, 128), {"window": 0}),
    "attention_window": Architecture("own", "attention", (3, 4, 16, 4096, 128), {"window": 512}),
    "attention_256": Architecture("own", "attention", (3, 2, 8, 4096, 256)),
    "attention_512": Architecture("own", "attention", (3, 2, 1, 4096, 512)),
    "lstm_layers": Architecture("own", "lstm", (8, 200, 512)),
    "gru_layers": Architecture("own", "gru", (8, 200, 512)),
    "group_norm": Architecture("own", "group_norm", (2, 64, 64, 64)),
    "dense_block": Architecture("own", "dense_block", (1, 3, 256, 256)),
}
ZOO = ARCHITECTURES | LAYERS
