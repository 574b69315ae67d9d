"""Released Python names that have moved. Each still works, with a `DeprecationWarning`."""

import contextlib
import functools
import pkgutil
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

# A released module, `module:name` or `module:Class.field`, and what it is now. A leading dot is this package.
MOVED = {
    ".agent.logbook": ".agent.log",
    ".agent.logbook:Logbook": ".agent.log:AgentLog",
    ".agent.memory": ".moved",
    ".agent.memory:give_back": ".moved:do_nothing",
    ".agent.memory:without": ".moved:do_nothing",
    ".agent.retirement": ".agent.awaiting",
    ".agent.retirement:wait": ".agent.awaiting:retirement",
    ".cli.diff": ".cli.changing",
    ".cli.diff:of": ".operations.results:diff_of",
    ".cli.diff:show": ".cli.changing:show_diff",
    ".cli.nodeless": ".cli.render",
    ".cli.nodeless:presets": ".cli.render:presets.__wrapped__",  # The wrapper takes only keywords.
    ".cli.nodeless:validate": ".cli.validate:validate.__wrapped__",
    ".cli.options:parse_version": ".operations.session:parse_version",
    ".model:Node.own_files": "config_files",
    ".model:Node.own_flags": "base_flags",
    ".model:Node.own_image": "base_image",
    ".operations.doctor": ".operations.diagnose.doctor",
    ".operations.requests:Wish": ".operations.requests:DesiredState",
    ".operations.road": ".operations.change.pipeline",
    ".operations.road:travel": ".operations.change.pipeline:run",
    ".operations.status": ".operations.diagnose.status",
    ".wiring.embedded": ".wiring.rancher.embedded",
    ".wiring.generated_pod": ".wiring.rancher.generated_pod",
    ".wiring.kubelet": ".wiring.staticpod.kubelet",
    ".wiring.protocol:Distro.survey": "detect",
    ".wiring.protocol:Sighting": ".wiring.protocol:Detection",
    ".wiring.server_binary": ".wiring.rancher.server_binary",
    ".wiring.server_settings": ".wiring.rancher.server_settings",
    ".wiring.service_supervisor": ".wiring.service.supervisor",
    ".wiring.service_supervisor:supervisor_for": ".wiring.rancher.server_settings:supervisor_for",
    ".wiring.services": ".wiring.service.services",
    ".wiring.static_pod": ".wiring.staticpod.wiring",
    ".wiring.unit_file": ".wiring.service.unit_file",
    **{f"distros.{n}:survey": f"distros.{n}:detect" for n in ("k3s", "kops", "kubeadm", "openshift", "rke2")},
}
_TABLE = dict([f"schedpatch{name}" if name[0] == "." else name for name in pair] for pair in MOVED.items())
_MODULES = {old.partition(":")[0] for old in _TABLE}


def do_nothing(*_: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def install() -> None:
    sys.meta_path.insert(0, _Importer)
    for name in _MODULES & sys.modules.keys():
        vars(sys.modules[name])["__getattr__"] = functools.partial(_forward, name)
    for old in (old for old in _TABLE if "." in old.partition(":")[2]):
        _forward_field(old)


def _new(old: str, home: str = "") -> str:
    warnings.warn(f"{old} is now {_TABLE.get(old, home)}", DeprecationWarning, stacklevel=3)
    return _TABLE.get(old, home)


class _Importer(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if spec := PathFinder.find_spec(name, path) if name in _MODULES else None:
            spec.loader = cls(name, str(spec.origin))
        return ModuleSpec(name, cls(name, "")) if name in _TABLE else spec

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = functools.partial(_forward, self.name)
        if self.name in _TABLE:
            _new(self.name)  # It stays empty, so that each use of it warns too.
        else:
            super().exec_module(module)


def _forward(module: str, name: str) -> Any:
    if (old := f"{module}:{name}") not in _TABLE and (module not in _TABLE or name.startswith("_")):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_new(old, f"{_TABLE.get(module)}:{name}"))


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
