"""The guide's training job. One layer is slow on the GPU, and its augmentation on the host."""

import gpu_torch
import torch


def augment():
    noise = sum(range(1_500_000))
    return torch.randn(8, 16) + noise % 2


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up = torch.nn.Linear(16, width)
        self.down = torch.nn.Linear(width, 16)

    def forward(self, tokens):
        hidden = torch.nn.functional.gelu(self.up(tokens))
        return tokens + self.down(hidden)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(Block(width) for width in (16, 16, 64, 16))

    def forward(self, tokens):
        for layer in self.layers:
            tokens = layer(tokens)
        return tokens


@torch.no_grad()
def update(model):
    weights = list(model.parameters())
    torch._foreach_add_(weights, [weight.grad for weight in weights], alpha=-1e-6)
    model.zero_grad()


def train(steps):
    model = Model()
    losses = []
    for _ in range(steps):
        loss = model(augment()).sum()
        loss.backward()
        update(model)
        losses.append(loss.item())


with gpu_torch.Launching():
    train(80)
