"""Released Python names that have moved. Each still works, with a `DeprecationWarning`."""

import contextlib
import functools
import importlib
import pkgutil
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module, `module:name` or `module:Class.field`, and what it is now. A leading dot is this package.
MOVED = {
    ".agent.logbook": ".agent.log",
    ".agent.log:Logbook": ".agent.log:AgentLog",
    ".agent.memory": ".moved",
    ".moved:give_back": ".moved:do_nothing",
    ".moved:without": ".moved:do_nothing",
    ".cli.diff": ".cli.changing",
    ".cli.changing:of": ".operations.results:diff_of",
    ".cli.changing:show": ".cli.changing:show_diff",
    ".cli.nodeless": ".cli.render",
    ".cli.render:validate": ".cli.validate:validate",
    ".model:Node.own_files": "config_files",
    ".model:Node.own_flags": "base_flags",
    ".model:Node.own_image": "base_image",
    ".operations.doctor": ".operations.diagnose.doctor",
    ".operations.requests:Wish": ".operations.requests:DesiredState",
    ".operations.road": ".operations.change.pipeline",
    ".operations.change.pipeline:travel": ".operations.change.pipeline:run",
    ".operations.status": ".operations.diagnose.status",
    ".wiring.embedded": ".wiring.rancher.embedded",
    ".wiring.generated_pod": ".wiring.rancher.generated_pod",
    ".wiring.kubelet": ".wiring.staticpod.kubelet",
    ".wiring.protocol:Distro.survey": "detect",
    ".wiring.protocol:Sighting": ".wiring.protocol:Detection",
    ".wiring.server_binary": ".wiring.rancher.server_binary",
    ".wiring.server_settings": ".wiring.rancher.server_settings",
    ".wiring.service_supervisor": ".wiring.service.supervisor",
    ".wiring.service.supervisor:supervisor_for": ".wiring.rancher.server_settings:supervisor_for",
    ".wiring.services": ".wiring.service.services",
    ".wiring.static_pod": ".wiring.staticpod.wiring",
    ".wiring.unit_file": ".wiring.service.unit_file",
    **{f"distros.{n}:survey": f"distros.{n}:detect" for n in ("k3s", "kops", "kubeadm", "openshift", "rke2")},
}
_TABLE = dict([f"schedpatch{name}" if name[0] == "." else name for name in pair] for pair in MOVED.items())


def do_nothing(*_: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def install() -> None:
    sys.meta_path.append(_Finder())
    for old in _TABLE:
        module, _, name = old.partition(":")
        if "." in name:
            _forward_field(old)
        elif name and (module in sys.modules or module.startswith("distros")):
            _forward_names(importlib.import_module(module))


def _new(old: str, stacklevel: int = 3) -> str:
    warnings.warn(f"{old} is now {_TABLE[old]}", DeprecationWarning, stacklevel)
    return _TABLE[old]


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _TABLE else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        module = sys.modules[placeholder.__name__] = importlib.import_module(_new(placeholder.__name__))
        _forward_names(module)


def _forward_names(module: ModuleType) -> None:
    def forward(name: str) -> Any:
        if (old := f"{module.__name__}:{name}") not in _TABLE:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_new(old))

    vars(module)["__getattr__"] = forward


def _forward_field(old: str) -> None:
    """As an attribute, and as a keyword of the constructor."""
    owner, _, name = old.rpartition(".")
    cls = pkgutil.resolve_name(owner)
    initialise = cls.__init__

    @functools.wraps(initialise)
    def accepting_old(self: object, *args: object, **fields: object) -> None:
        if name in fields:
            fields[_new(old)] = fields.pop(name)
        initialise(self, *args, **fields)

    cls.__init__ = accepting_old
    setattr(cls, name, property(lambda self: getattr(self, _new(old))))
