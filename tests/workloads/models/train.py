"""Trains tiny models with random weights on the simulated GPU, until SIGUSR1 or for --steps."""

import argparse
import itertools
import random
import signal
from collections.abc import Iterator

import torch
import truth
from plain import Plain

WORDS, WIDTH, HEADS, BATCH, LENGTH = 32, 16, 2, 2, 8
SLOW_LAYER, SLOWNESS = 2, 4
SKIPPED_SHARE = 0.3


class SomeLayers(torch.nn.ModuleList):
    """Leaves layers out, so that steps have the same nodes in the same order and yet run other modules."""

    skipped: frozenset[int] = frozenset()

    def __iter__(self) -> Iterator[torch.nn.Module]:
        return (layer for layer in super().__iter__() if layer.number not in self.skipped)

    def __getitem__(self, index: int | slice) -> object:
        return list(self)[index]


def make_model(kind: str, options: argparse.Namespace) -> tuple[torch.nn.Module, str]:
    """Also gives the path of its layers."""
    if kind == "plain":
        return Plain(WORDS, WIDTH, options.layers, bool(options.checkpoint)), "layers"
    import transformers

    common = {"vocab_size": WORDS, "use_cache": False, "bos_token_id": 0, "eos_token_id": 0}
    if kind == "gpt2":
        config = transformers.GPT2Config(
            n_embd=WIDTH, n_head=HEADS, n_layer=options.layers, **common
        )
        model, path = transformers.GPT2LMHeadModel(config), "transformer.h"
    else:
        config = transformers.LlamaConfig(
            hidden_size=WIDTH,
            intermediate_size=3 * WIDTH,
            num_attention_heads=HEADS,
            num_hidden_layers=options.layers,
            **common,
        )
        model, path = transformers.LlamaForCausalLM(config), "model.layers"
    if options.checkpoint:
        model.gradient_checkpointing_enable({"use_reentrant": options.checkpoint == "reentrant"})
    return model.train(), path


class Trainer:
    def __init__(self, kind: str, options: argparse.Namespace) -> None:
        self.options = options
        self.model, path = make_model(kind, options)
        self.layers = self.model.get_submodule(path)
        for number, layer in enumerate(self.layers):
            layer.number = number
        root = type(self.model).__name__
        truth.watch(self.model, root)
        if options.slow:
            truth.slowness[f"{root}/{path}.{SLOW_LAYER}"] = SLOWNESS
        if options.vary:
            self.layers.__class__ = SomeLayers
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)

    def step(self) -> None:
        for _ in range(self.options.accumulate):
            if self.options.vary:
                numbers = range(self.options.layers)
                self.layers.skipped = frozenset(
                    number for number in numbers if random.random() < SKIPPED_SHARE
                )
            words = torch.randint(WORDS, (BATCH, LENGTH))
            truth.backward(self.model(input_ids=words, labels=words)["loss"])
        self.layers.skipped = frozenset()
        self.optimizer.step()
        self.optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", choices=["plain", "gpt2", "llama"], help="several take turns at random"
    )
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--steps", type=int)
    parser.add_argument(
        "--slow", action="store_true", help=f"layer {SLOW_LAYER} takes {SLOWNESS} times as long"
    )
    parser.add_argument("--checkpoint", choices=["reentrant", "plain"])
    parser.add_argument("--accumulate", type=int, default=1, help="batches in a step")
    parser.add_argument("--vary", action="store_true", help="skip layers at random")
    options = parser.parse_args()

    random.seed(1)
    torch.manual_seed(1)
    torch.set_num_threads(1)
    trainers = [Trainer(kind, options) for kind in options.models]
    if truth.library.start_cuda() != 0:
        raise SystemExit("CUDA did not start")
    truth.library.start_launching()
    told_to_stop = []
    signal.signal(signal.SIGUSR1, lambda *_: told_to_stop.append(True))
    for step in itertools.islice(itertools.count(), options.steps):
        random.choice(trainers).step()
        if step == 0:
            print("ready", flush=True)
        if told_to_stop:
            break
    truth.library.synchronize()


main()
