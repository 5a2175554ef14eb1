"""As much of PyTorch's Module as gpusample reads, for the Pythons that have no PyTorch here."""

from collections.abc import Iterator
from typing import Any


class Module:
    def __init__(self) -> None:
        object.__setattr__(self, "_modules", {})
        self.hooks = []

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module):
            self._modules[name] = value
        else:
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> "Module":
        if name not in self._modules:
            raise AttributeError(name)
        return self._modules[name]

    def register_forward_hook(self, hook: Any) -> None:
        self.hooks.append(hook)

    def _wrapped_call_impl(self, *arguments: Any) -> Any:
        return self._call_impl(*arguments)

    def _call_impl(self, *arguments: Any) -> Any:
        def inner() -> Any:
            result = self.forward(*arguments)
            for hook in self.hooks:
                hook(self, arguments, result)
            return result

        return inner() if self.hooks else self.forward(*arguments)

    __call__ = _wrapped_call_impl


class ModuleDict(Module):
    def __init__(self, children: dict[str, Module]) -> None:
        super().__init__()
        self._modules.update(children)

    def __getitem__(self, key: str) -> Module:
        return self._modules[key]


class ModuleList(Module):
    def __init__(self, children: list[Module]) -> None:
        super().__init__()
        self._modules.update((str(index), child) for index, child in enumerate(children))

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __getitem__(self, index: Any) -> Module:
        found = list(self)[index]
        return type(self)(*found) if isinstance(index, slice) else found


class Sequential(ModuleList):
    def __init__(self, *children: Module) -> None:
        super().__init__(list(children))

    def forward(self, value: Any) -> Any:
        for child in self:
            value = child(value)
        return value


class DataParallel(Module):
    key = "module"

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._modules[self.key] = module

    def forward(self, value: Any) -> Any:
        return self._modules[self.key](value)


class ActivationWrapper(Module):
    key = "_checkpoint_wrapped_module"
    forward = DataParallel.forward

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._modules[self.key] = module
