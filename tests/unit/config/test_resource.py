"""A SchedulerPatch's spec as a patch: what it renders, how errors are reported, and what it may not set."""

import base64

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from schedpatch.cluster.resources import Status
from schedpatch.config import patches, presets, resource
from schedpatch.config.compose import compose
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.config.tables import schema
from schedpatch.model import Base, KubeVersion, Refused, Target
from tests.lab.sandbox import CHECKOUT

CRD = CHECKOUT / "packaging/schema/source.yaml"
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
CA = base64.b64encode(PEM.encode()).decode()
SERVICE = {"namespace": "acme", "name": "extender", "port": 8889, "path": "/scheduler"}
PLUGINS_IMAGE = "registry.k8s.io/scheduler-plugins/kube-scheduler:v0.34.7"


def render(*given, minor=34, image=None, addresses=()):
    """Render the arguments, each of which is a spec or a patch."""
    target = Target(KubeVersion(minor), "/etc/s", "/etc/kubeconfig", image=image, addresses=dict(addresses))
    made = [
        resource.to_patch(f"r{index}", each) if isinstance(each, dict) else each
        for index, each in enumerate(given)
    ]
    return compose(target, Base(), made)


def errors(*given, **target):
    with pytest.raises(Refused) as caught:
        render(*given, **target)
    return caught.value.findings


def test_each_part_means_what_its_option_means():
    spec = {"extender": {"preset": "csi"}, "scoring": "pack", "spread": [{"key": "zone", "maxSkew": 2}]}
    options = [patches.from_extender("csi")[0], Scoring.named("pack").patch(), spread_patch("zone:2")]
    assert render(spec).files == render(*options).files


def test_a_service_is_written_as_its_address_and_checked_by_its_name():
    spec = {"extender": {"service": SERVICE, "caBundle": CA, "settings": {"httpTimeout": "5s"}}}
    rendering = render(spec, addresses={"extender.acme.svc": "fd00::5"})

    [extender] = rendering.extenders
    assert extender["urlPrefix"] == "https://[fd00::5]:8889/scheduler"
    assert extender["tlsConfig"] == {"serverName": "extender.acme.svc", "caData": CA}
    assert (extender["enableHTTPS"], extender["httpTimeout"]) == (True, "5s")
    assert rendering.needs.addresses == {"extender.acme.svc": "fd00::5"}


def test_of_a_configmap_only_the_certificates_are_taken():
    spec = {"extender": {"service": SERVICE, "caConfigMap": {"namespace": "acme", "name": "ca"}}}
    data = {("ca", "acme"): {"ca.crt": f"password: hunter2\n{PEM}"}}

    whole = resource.inline_ca_bundle("r", spec, lambda *name: data[name])

    assert whole == {"extender": {"service": SERVICE, "caBundle": CA}}
    with pytest.raises(Refused, match=r"no certificate at ca\.crt in the ConfigMap acme/ca$"):
        resource.inline_ca_bundle("r", spec, lambda *name: {"ca.crt": "password: hunter2"})


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({}, "spec: asks for nothing"),
        ({"extnder": {}}, "spec.extnder: is not a known field Did you mean extender?"),
        ({"image": "a/b"}, "spec.image: is not a known field"),
        ({"spread": [{"key": "zone", "maxskew": 2}]}, "spec.spread[0].maxskew: is not a known field"),
        ({"spread": [{"key": "a:b"}]}, "spec.spread[0]: "),
        ({"spread": [{"key": "zone", "maxSkew": 0}]}, "the skew must be a whole number above 0"),
        ({"scoring": "most"}, 'spec.scoring: "most" is not a scoring strategy'),
        ({"extender": {}}, "needs one address"),
        ({"extender": {"preset": "topolvn"}}, "Did you mean topolvm?"),
        ({"extender": {"url": "http://a", "service": SERVICE}}, "needs one address"),
        ({"extender": {"url": "a:80"}}, "must start with http://"),
        ({"extender": {"url": "http://me:secret@a"}}, "cannot hold a password"),
        ({"extender": {"url": "http://a", "caBundle": CA}}, "would go unused without TLS"),
        ({"extender": {"url": "https://a", "caBundle": PEM}}, "caBundle: is not a PEM certificate in base64"),
        ({"extender": {"service": {"name": "a"}}}, "missing required field `namespace`"),
        ({"extender": {"service": SERVICE | {"name": "a.evil.example/"}}}, "does not name a Service"),
        ({"extender": {"service": SERVICE | {"port": 70000}}}, "is not a port"),
        ({"extender": {"preset": "csi", "settings": {"httpTimout": "5s"}}}, "Did you mean httpTimeout?"),
        ({"config": {"profile": []}}, "config.profile: is not a known field Did you mean profiles?"),
        ({"config": {"predicates": []}}, "is a Policy"),
        ({"config": {"x": "x" * 70000}}, "larger than the limit of 64 KiB"),
        ({"spread": [{"key": "a"}, {"key": "a", "maxSkew": 2}]}, "(spread[1]) disagree about maxSkew"),
    ],
)
def test_a_mistake_is_told_at_its_field(spec, said):
    first = errors(spec)[0]
    assert first.where.startswith("SchedulerPatch r0") and said in f"{first} {first.remedy}"
    assert "secret" not in str(first)


def test_text_stays_text():
    verb = "a\nclientConnection: {kubeconfig: /x} # é \U0001f600 '\""
    rendering = render({"extender": {"preset": "csi", "settings": {"filterVerb": verb}}})
    config = yaml.safe_load(rendering.files["config.yaml"])
    assert (config["extenders"][0]["filterVerb"], config["clientConnection"]) == (
        verb,
        {"kubeconfig": "/etc/kubeconfig"},
    )


def with_args(plugin, **args):
    return {"config": {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}}


def with_tls(**tls):
    return {"extender": {"url": "https://a", "settings": {"tlsConfig": tls}}}


@pytest.mark.parametrize(
    "spec",
    [
        {"config": {"clientConnection": {"kubeconfig": "/etc/kubernetes/admin.conf"}}},
        {"config": {"CLIENTCONNECTION": {"qps": 1}}},
        {"config": {"leaderElection": {"leaderElect": False}}},
        {"config": {"leaderElection": {"leaseDuration": "1h"}}},
        {"config": {"enableProfiling": True}},
        {"config": {"metricsBindAddress": "0.0.0.0:10251"}},
        {"config": {"algorithmSource": {"policy": {"file": {"path": "/etc/shadow"}}}}},
        {"config": {"kind": "ConfigMap", "data": {"a": "clientConnection: {qps: 1}"}}},
        {
            "config": {
                "kind": "Policy",
                "extenders": [{"urlPrefix": "https://a", "tlsConfig": {"caFile": "/a"}}],
            }
        },
        {
            "config": {
                "extenders": [{"urlPrefix": "https://a", "filterVerb": "f", "TLSConfig": {"CAFile": "/a"}}]
            }
        },
        {"config": {"aFieldOfTheFuture": "/etc/shadow"}},
        with_tls(certFile="/etc/kubernetes/pki/ca.crt", keyFile="/etc/kubernetes/pki/ca.key"),
        with_tls(cafile="/etc/shadow"),
        with_tls(tokenFile="/etc/shadow"),
        {"extender": {"preset": "intel-tas"}},
        with_args("Coscheduling", kubeConfigPath="/etc/kubernetes/admin.conf"),
        with_args("NodeResourcesFit", kubeConfigPath="/etc/kubernetes/admin.conf"),
        {"schedulerArgs": ["v=4"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("minor", [17, 22, 34, 40])
def test_nothing_reaches_the_node(spec, minor):
    found = errors(spec, minor=minor, image=PLUGINS_IMAGE)
    assert {each.code for each in found} & {"not-allowed", "unknown-field", "wrong-kind", "inexpressible"}


MARK = "/etc/marked"
LEAVES = {
    schema.Value.TEXT: st.sampled_from([MARK, "http://a", "filter", "NodeAffinity", "Coscheduling", ""]),
    schema.Value.BOOL: st.booleans(),
    schema.Value.BASE64: st.just(CA),
    schema.Value.DURATION: st.just("20s"),
    schema.Value.TIMEOUT: st.just("5s"),
    schema.Value.MAPPING: st.just({"path": MARK}),
}
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=3,
)


def values_of(shape):
    """Generate values that mostly fit the schema, with a few fields in each mapping."""
    if isinstance(shape, schema.Only):
        return values_of(shape.shape)
    if isinstance(shape, list):
        fitting = st.lists(values_of(shape[0]), max_size=2)
    elif isinstance(shape, dict):
        fields = [
            st.tuples(st.sampled_from([key, key.upper()]), values_of(each)) for key, each in shape.items()
        ]
        fitting = st.lists(st.one_of(fields), max_size=3).map(dict)
    else:
        fitting = LEAVES.get(shape, st.integers(0, 20))
    return st.integers(0, 9).flatmap(lambda roll: JUNK if roll == 9 else fitting)


EXTENDERS = st.fixed_dictionaries(
    {"preset": st.sampled_from([each.name for each in presets.catalog()])},
    optional={"url": st.just("https://a"), "caBundle": st.just(CA), "settings": values_of(schema.EXTENDER)},
)
SPECS = st.fixed_dictionaries({}, optional={"config": values_of(schema.CONFIG), "extender": EXTENDERS})


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SPECS, st.sampled_from([17, 22, 34, 40]))
def test_any_spec_is_refused_or_leaves_what_is_the_nodes_alone(spec, minor):
    try:
        rendering = render(spec, minor=minor, image=PLUGINS_IMAGE)
    except Refused:
        return
    stock = render(minor=minor, image=PLUGINS_IMAGE)
    needs = rendering.needs
    assert (needs.flags, needs.files, needs.image) == (stock.needs.flags, (), None)
    config, plain = (yaml.safe_load(each.files["config.yaml"]) for each in (rendering, stock))
    for key in (
        "clientConnection",
        "leaderElection",
        "algorithmSource",
        "metricsBindAddress",
        "enableProfiling",
    ):
        assert config.get(key) == plain.get(key)
    assert f"path: {MARK}" not in rendering.files["config.yaml"]
    assert not any(
        key.endswith("File") and value
        for each in rendering.extenders
        for key, value in each.get("tlsConfig", {}).items()
    )


@pytest.mark.parametrize(("part", "kind"), [("spec", resource.Spec), ("status", Status)])
def test_the_crd_describes_every_field_and_no_other(part, kind):
    def in_code(found, path):
        inner = getattr(found, "types", [getattr(found, "item_type", None)])
        for each in filter(None, inner):
            yield from in_code(each, path)
        for each in getattr(found, "fields", ()):
            yield f"{path}.{each.encode_name}"
            yield from in_code(each.type, f"{path}.{each.encode_name}")

    def in_crd(described, path):
        for name, inner in described.get("items", described).get("properties", {}).items():
            assert inner["description"].endswith("."), name
            yield f"{path}.{name}"
            yield from in_crd(inner, f"{path}.{name}")

    described = yaml.safe_load(CRD.read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert set(in_crd(described["properties"][part], "")) == set(in_code(msgspec.inspect.type_info(kind), ""))
