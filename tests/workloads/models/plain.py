"""A small transformer that needs nothing but PyTorch."""

import torch
from torch.utils.checkpoint import checkpoint


class Halve(torch.autograd.Function):
    @staticmethod
    def forward(_context: object, tensor: torch.Tensor) -> torch.Tensor:
        return tensor * 0.5

    @staticmethod
    def backward(_context: object, gradient: torch.Tensor) -> torch.Tensor:
        return gradient * 0.5


class Mlp(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = torch.nn.Linear(width, 2 * width)
        self.down = torch.nn.Linear(width, width)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        both = torch.nn.functional.gelu(self.up(tensor))
        half = both[..., : tensor.size(-1)]
        return self.down(Halve.apply(half))


class Layer(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(width)
        self.mlp = Mlp(width)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor + self.mlp(self.norm(tensor))


class Plain(torch.nn.Module):
    """With `is_checkpointed`, the first layer is recomputed in the reentrant way, and the second in the other."""

    def __init__(self, words: int, width: int, depth: int, is_checkpointed: bool) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(words, width)
        self.layers = torch.nn.ModuleList(Layer(width) for _ in range(depth))
        self.head = torch.nn.Linear(width, words)
        self.is_checkpointed = is_checkpointed

    def forward(self, input_ids: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        tensor = self.embedding(input_ids)
        for layer in self.layers:
            if self.is_checkpointed and layer.number < 2:
                tensor = checkpoint(layer, tensor, use_reentrant=layer.number == 0)
            else:
                tensor = layer(tensor)
        return {
            "loss": torch.nn.functional.cross_entropy(
                self.head(tensor).flatten(0, 1), labels.flatten()
            )
        }
