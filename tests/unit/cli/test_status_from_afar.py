"""`status --cluster` on a machine that has only a kubeconfig."""

import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
from base64 import b64encode

import pytest

import schedpatch as api
from tests.support.fakes.api import RESOURCES, FakeApi
from tests.support.fakes.events import Events
from tests.support.fakes.loopback import serving
from tests.support.samples import schedpatch

PATCHED = {"condition": "in-sync", "patches": ["csi"], "patches_digest": "p", "config_digest": "c"}
EXEC_API = "client.authentication.k8s.io/v1"
SECRET = "hunter2hunter2"


@pytest.fixture
def cluster():
    cluster = FakeApi(Events())
    cluster.headers = []
    for name in ("cp-1", "cp-2", "cp-3"):
        cluster.member(name, report=PATCHED)
    cluster.elect("cp-2")
    with serving(cluster.answer, headers=cluster.headers) as cluster.url:
        yield cluster


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)

    def write(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def kubeconfig(url, name="prod", **user):
    return {
        "clusters": [{"name": name, "cluster": {"server": url}}],
        "users": [{"name": name, "user": user or {"token": SECRET}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def plugin(program):
    return {"apiVersion": EXEC_API, "command": sys.executable, "args": ["-c", program]}


def credential(**status):
    return json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})


def status(*options, **expected):
    return schedpatch("status", "--cluster", "--json", *options, **expected)


def test_it_shows_the_nodes_the_leader_and_the_resources(cluster, write):
    cluster.apply_resource("new", {})
    file = write("config", kubeconfig(cluster.url))

    run = status("--kubeconfig", file)
    assert (run.json["leader"], run.json["inEffect"], run.json["distro"]) == ("cp-2", True, None)
    assert [each["name"] for each in run.json["nodes"]] == ["cp-1", "cp-2", "cp-3"]
    assert (run.json["resources"][0]["ready"], run.codes) == (None, ["resource-pending"])
    assert "SCHEDULERPATCH" in schedpatch("status", "--cluster", "--kubeconfig", file).stdout
    assert api.status(cluster=True, kubeconfig=file).resources[0].name == "new"


@pytest.mark.parametrize(
    ("node", "report", "codes"),
    [
        ("cp-1", {"condition": "unpatched"}, ["node-behind"]),
        ("cp-2", PATCHED | {"patches_digest": "other"}, ["not-in-effect"]),
        ("cp-3", PATCHED | {"refused": True}, ["input-refused"]),
    ],
)
def test_a_node_that_stands_out_is_a_problem(cluster, write, node, report, codes):
    cluster.member(node, report=report)
    assert status("--kubeconfig", write("config", kubeconfig(cluster.url)), status=1).codes == codes


def test_a_user_who_may_not_list_resources_still_sees_the_nodes(cluster, write):
    cluster.forbidden.add(RESOURCES)
    run = status("--kubeconfig", write("config", kubeconfig(cluster.url)))
    assert run.codes == ["resources-unlisted"] and len(run.json["nodes"]) == 3


def test_the_usual_file_is_used_without_an_option(cluster, write):
    write(".kube/config", kubeconfig(cluster.url))
    assert status("--context=prod").json["leader"] == "cp-2"


def test_the_files_of_the_variable_are_merged_and_the_first_wins(cluster, write, monkeypatch):
    write("second/token", "from-a-file\n")
    files = [
        write("empty", ""),
        write("first", kubeconfig(cluster.url, token="first")),
        "/no/such/file",
        write("also", kubeconfig(cluster.url, token="also")),
        write("second/config", kubeconfig(cluster.url, "test", tokenFile="token")),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    for context, token in (("", "first"), ("test", "from-a-file")):
        schedpatch("status", "--kubeconfig=", "--context", context)
        assert cluster.headers[-1]["Authorization"] == f"Bearer {token}"


def test_a_credential_plugin_beside_the_file_is_asked_and_told_of_the_cluster(cluster, write):
    script = f"""#!/bin/sh
        case $KUBERNETES_EXEC_INFO in *{cluster.url}*) echo '{credential(token="fresh")}' ;; esac"""
    write("bin/login", script).chmod(0o755)
    user = {"apiVersion": EXEC_API, "command": "./bin/login", "provideClusterInfo": True, "env": None}
    status("--kubeconfig", write("config", kubeconfig(cluster.url, exec=user)))
    assert {each["Authorization"] for each in cluster.headers} == {"Bearer fresh"}


def test_impersonation_and_an_oidc_token_are_sent(cluster, write):
    user = {
        "as": "viewer",
        "as-groups": ["a", "b"],
        "auth-provider": {"name": "oidc", "config": {"id-token": "id"}},
    }
    status("--kubeconfig", write("config", kubeconfig(cluster.url, **user)))
    sent = {
        (each["Authorization"], each["Impersonate-User"], *each.get_all("Impersonate-Group"))
        for each in cluster.headers
    }
    assert sent == {("Bearer id", "viewer", "a", "b")}


def test_the_server_name_is_checked_and_a_plugins_certificate_is_presented(
    cluster, write, tmp_path, monkeypatch
):
    pem, key = tmp_path / "own.crt", tmp_path / "own.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=api"
    names = ["-addext", "subjectAltName=DNS:api.test", "-out", pem, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    answer = credential(clientCertificateData=pem.read_text(), clientKeyData=key.read_text())
    monkeypatch.setattr(tempfile, "tempdir", str(write("scratch/other", "").parent))

    with serving(cluster.answer, tls) as url:
        for name, exit_status in (("api.test", 0), ("other.test", 2), ("", 2), ("api.test", 0)):
            config = kubeconfig(url, exec=plugin(f"print({answer!r})"))
            authority = b64encode(pem.read_bytes()).decode()
            config["clusters"][0]["cluster"] |= {
                "tls-server-name": name,
                "certificate-authority-data": authority,
            }
            status("--kubeconfig", write("config", config), status=exit_status)
    assert os.listdir(tempfile.tempdir) == ["other"]  # noqa: PTH208


@pytest.mark.parametrize(
    "user",
    [
        {"exec": plugin("raise SystemExit('log in first')")},
        {"exec": plugin("print('Open your browser')")},
        {"exec": plugin("""print('{"status": {"clientKeyData": "x"}}')""")},
        {"exec": plugin("print('[]')")},
        {"exec": plugin("") | {"command": "/no/such/plugin"}},
        {"tokenFile": "missing"},
    ],
)
def test_credentials_that_cannot_be_had_are_named_as_the_cause(cluster, write, user):
    run = status("--kubeconfig", write("config", kubeconfig(cluster.url, **user)), status=2)
    assert run.codes == ["bad-kubeconfig"] and re.search("credential plugin failed|missing", run.stdout)


@pytest.mark.parametrize(
    "content",
    [
        f"users: [{{token: {SECRET}",
        "[1]",
        {"clusters": 3},
        kubeconfig("http://127.0.0.1:1") | {"users": []},
        kubeconfig("http://127.0.0.1:1") | {"clusters": []},
        kubeconfig("https://127.0.0.1:1", **{"client-certificate": "missing", "client-key": "missing"}),
    ],
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(write, content):
    file = write("config", content)
    run = status("--kubeconfig", file, status=2)
    assert run.codes == ["bad-kubeconfig"] and str(file) in run.stdout and SECRET not in run.output


def test_mistakes_get_their_own_messages(cluster, write):
    file = write("config", kubeconfig(cluster.url))
    assert "Did you mean prod?" in status("--kubeconfig", file, "--context=prd", status=2).stdout
    assert status("--kubeconfig", f"{file}.gone", status=2).codes == ["no-kubeconfig"]
    assert status("--kubeconfig", file, "--offline", status=2).codes == ["bad-option"]
    assert schedpatch("status", "--json", "--kubeconfig", file).json["leader"] == "cp-2"
    cluster.down = True
    assert status("--kubeconfig", file, status=2).codes == ["api-unreachable"]
