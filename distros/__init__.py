"""One module for each distro: how to detect it, its paths, its wiring and its `render` formats."""

from distros import k3s, kops, kubeadm, openshift, others, plain_unit, rke2

ALL = (
    kubeadm.DISTRO,  # The first is `render`'s default.
    kops.DISTRO,
    k3s.DISTRO,
    rke2.DISTRO,
    plain_unit.DISTRO,
    openshift.DISTRO,
    *others.DISTROS,
)
