"""The benchmark models as PyTorch modules, with seeded weights under which a wrong kernel shows."""

from pathlib import Path

import torch
from torch import nn

from bench.models.cases import BERT_LARGE, INCEPTION, MATMUL, MATMUL_SIZE, Case, relative_error

LEAST_DEPENDENCE = 0.1  # ten times the FP16 tolerance
LARGEST_ACTIVATION = 1000.0


class Bert(nn.Module):
    def __init__(self, **sizes: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.bert(input_ids=input_ids, attention_mask=attention_mask)[0]
        return hidden


def tensors(case: Case, dtype: str = "fp32", seed: int = 0) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(array) for array in case.inputs(dtype, seed).values())


def _architecture(name: str) -> nn.Module:
    # Each library takes seconds to import, so a process imports only the one that it needs.
    if name == "bert":
        return Bert()
    if name == BERT_LARGE:
        return Bert(hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096)
    if name == MATMUL:
        return nn.Linear(MATMUL_SIZE, MATMUL_SIZE, bias=False)
    module: nn.Module
    if name == "vit":
        import timm

        module = timm.create_model("vit_base_patch16_224", weight_init="skip")
    elif name == INCEPTION:
        import torchvision

        module = torchvision.models.inception_v3(aux_logits=False, init_weights=False)
    else:
        import torchvision

        module = torchvision.models.get_model({"mobilenetv2": "mobilenet_v2"}.get(name, name))
    return module


def _draw_weights(module: nn.Module) -> None:
    """The default zero biases, unit scales and flat attention would hide a kernel that ignores them."""
    for name, parameter in module.named_parameters():
        layer = module.get_submodule(name.rpartition(".")[0])
        is_weight = name.endswith("weight")
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm) and is_weight:
            # Damping ResNet's branches keeps rounding errors from growing with depth, as training does.
            parameter.uniform_(0.8, 1.2).mul_(0.25 if ".bn3." in name else 1.0)
        elif isinstance(layer, nn.BatchNorm2d):
            parameter.normal_(0.0, 0.2)
        elif isinstance(layer, nn.Linear | nn.Conv2d) and is_weight:
            gain = 1.6 if any(part in name for part in (".query.", ".key.", ".qkv.")) else 0.6
            parameter.normal_(0.0, gain * parameter[0].numel() ** -0.5)
        else:
            parameter.normal_(0.0, 0.03)
    for layer in module.modules():
        if isinstance(layer, nn.Sequential) and isinstance(layer[-1], nn.ReLU6):
            # Centred on zero, MobileNetV2's 35 rectifiers would amplify rounding errors a hundredfold.
            layer.get_parameter("1.bias").add_(0.7)


def _calibrate_batch_norms(module: nn.Module, name: str) -> None:
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(*tensors(Case(name, 6), seed=2))
    module.eval()


def create(name: str) -> nn.Module:
    """One of `SEEDED`, `BERT_LARGE`, `INCEPTION` or `MATMUL`, in evaluation mode, always the same."""
    module = _architecture(name).eval().requires_grad_(False)
    torch.manual_seed(0)
    _draw_weights(module)
    _calibrate_batch_norms(module, name)
    return module


def load_resnet18(weights: Path) -> nn.Module:
    import timm
    from safetensors.torch import load_file

    module: nn.Module = timm.create_model("resnet18")
    module.load_state_dict(load_file(weights))
    return module.eval().requires_grad_(False)


def check_is_telling(module: nn.Module, name: str) -> None:
    """Raises unless the output depends on every input and all activations are well within FP16's range."""

    def check_range(layer: nn.Module, _: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and not output.abs().max() < LARGEST_ACTIVATION:
            raise AssertionError(f"{name}: {layer} reaches {output.abs().max()}")

    hooks = [layer.register_forward_hook(check_range) for layer in module.modules()]
    inputs, others = tensors(Case(name, 1)), tensors(Case(name, 1), seed=1)
    output = module(*inputs).numpy()
    for index, other in enumerate(others):
        change = relative_error(module(*inputs[:index], other, *inputs[index + 1 :]).numpy(), output)
        if change < LEAST_DEPENDENCE:
            raise AssertionError(f"{name}: another input {index} changes the output by only {change:.1e}")
    for hook in hooks:
        hook.remove()
