import pytest

from schedpatch.config.tables.flags import Flag, dead_flags, effective, scan
from schedpatch.config.tables.versions import is_stock, version_in_image
from schedpatch.model import KubeVersion


def test_scan_follows_pflag():
    args = [
        "kube-scheduler",
        "--a=b=c",
        "--log_dir",
        "/d",
        "--leader-elect",
        "false",
        "-v",
        "2",
        "-v3",
        "--z",
    ]
    assert scan(args) == [
        Flag("a", "b=c", 1, 1),
        Flag("log-dir", "/d", 2, 2),
        Flag("leader-elect", "true", 4, 1),
        Flag("v", "2", 6, 2),
        Flag("v", "3", 8, 1),
        Flag("z", "", 9, 1),
    ]


def test_the_last_flag_wins_but_gates_add_up():
    args = ["--config=a", "--feature-gates=A=true,B=true", "--config", "b", "--feature-gates", "A=false"]
    assert effective(args) == {"config": "b", "feature-gates": "A=false,B=true"}


@pytest.mark.parametrize(
    ("minor", "dead"),
    [(22, []), (23, ["policy-configmap"]), (24, ["policy-configmap", "port"])],
)
def test_dead_flags(minor, dead):
    assert dead_flags(KubeVersion(minor), {"policy-configmap": "p", "port": "0", "vendors-own": "1"}) == dead


@pytest.mark.parametrize(
    ("ref", "version", "stock"),
    [
        ("mirror:5000/kube-scheduler:v1.34.3", KubeVersion(34, 3), True),
        ("k8s/kube-scheduler-amd64:v1.8.2@sha256:" + "0" * 64, KubeVersion(8, 2), True),
        ("rancher/hardened-kubernetes:v1.30.2-rke2r1-build20240619", KubeVersion(30, 2), True),
        ("example.com/scheduler-plugins/kube-scheduler:v0.29.7", KubeVersion(29), False),
        ("example.com/our-scheduler:v1.31.0", KubeVersion(31), False),
        ("example.com/kube-scheduler:v1.0.2", None, False),
        ("mirror:5000/kube-scheduler", None, False),
        ("kube-scheduler@sha256:" + "0" * 64, None, False),
    ],
)
def test_images(ref, version, stock):
    assert (version_in_image(ref), is_stock(ref)) == (version, stock)
