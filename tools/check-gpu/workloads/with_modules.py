"""Trains six layers, of which the third is four times as wide and the last two are checkpointed."""

import dialogue
import torch
from torch.utils.checkpoint import checkpoint

LAYERS, WIDE_LAYER, CHECKPOINTED_LAYERS = 6, 2, 2


class Layer(torch.nn.Module):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(width)
        self.up = torch.nn.Linear(width, inner_width)
        self.down = torch.nn.Linear(inner_width, width)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor + self.down(torch.nn.functional.gelu(self.up(self.norm(tensor))))


class Model(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        widths = (width * (8 if number == WIDE_LAYER else 2) for number in range(LAYERS))
        self.layers = torch.nn.ModuleList(Layer(width, inner_width) for inner_width in widths)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        for number, layer in enumerate(self.layers):
            if number < LAYERS - CHECKPOINTED_LAYERS:
                tensor = layer(tensor)
            else:
                tensor = checkpoint(layer, tensor, use_reentrant=number % 2 == 0)
        return tensor


def train(device: str, width: int, rows: int) -> None:
    dialogue.say(f"version: PyTorch {torch.__version__} for CUDA {torch.version.cuda}")
    torch.manual_seed(1)
    model = Model(width).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batch = torch.randn(rows, width, device=device)

    def train_step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()

    dialogue.repeat(train_step)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        dialogue.cannot(f"PyTorch {torch.__version__} finds no GPU")
    train("cuda", 2048, 8192)
