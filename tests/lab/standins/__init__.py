"""Functions that turn a booted kubeadm node into a likeness of another distro.

They share no code with the product, so that a mistake in one is not repeated in the other.
"""

from tests.lab.standins.k3s import become_k3s, replace_k3s_binary, write_k3s_unit
from tests.lab.standins.kops import become_kops
from tests.lab.standins.openrc import run_k3s_under_openrc
from tests.lab.standins.rke2 import become_rke2

STAND_INS = {"k3s": become_k3s, "rke2": become_rke2, "kops": become_kops}

__all__ = [
    "STAND_INS",
    "become_k3s",
    "become_kops",
    "become_rke2",
    "replace_k3s_binary",
    "run_k3s_under_openrc",
    "write_k3s_unit",
]
