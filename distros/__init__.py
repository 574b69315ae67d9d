"""One module for each distro: how to detect it, its paths, its wiring and its `render` formats."""

from dataclasses import replace

from distros import k3s, kops, kubeadm, managed, openshift, others, plain_unit, rke2

ALL = (
    replace(kubeadm.DISTRO, formats={**kubeadm.FORMATS, **others.KUBEADM_FORMATS}),  # `render`'s default.
    kops.DISTRO,
    k3s.DISTRO,
    rke2.DISTRO,
    plain_unit.DISTRO,
    openshift.DISTRO,
    *others.DISTROS,
    *managed.DISTROS,
)
