"""One short module a distro: its markers, its paths, which wiring it takes, and its own formats."""

from distros import k3s, kops, kubeadm, openshift, others, plain_unit, rke2

ALL = (
    kubeadm.DISTRO,
    kops.DISTRO,
    k3s.DISTRO,
    rke2.DISTRO,
    plain_unit.DISTRO,
    openshift.DISTRO,
    *others.DISTROS,
)
