"""Secrets are masked in every spelling, and nothing else is."""

import base64
import json

import pytest

from schedpatch.host.secrets import MASK, contains_secret, mask, mask_all

SPELLINGS = [
    # Units and OpenRC scripts
    "ExecStart=k3s server --token=hunter2 --after",
    "ExecStart=k3s server --token hunter2 --after",
    "ExecStart=k3s server -token hunter2 --after",
    "ExecStart=k3s server -t hunter2 --after",
    "ExecStart=k3s server -t=hunter2 --after",
    "ExecStart=k3s server --token -hunter2 --after",
    "ExecStart=k3s server --agent-token 'a hunter2' --after",
    "\t'--token' \\\n\t'hunter2' \\\n\t'--after' \\\n",
    "\t'--token' \\\r\n\t'hunter2' \\\r\n\t'--after' \\\r\n",
    "\t'--token' \\\n# a note\n\t'hunter2' \\\n\t'--after' \\\n",
    "\t'--token=it'\\''s hunter2' \\\n\t'--after'",
    "\t'--token' \\\n\t'it'\\''s hunter2' \\\n\t'--after'",
    '"--token=a\\" hunter2" --after',
    'command_args="server --token \\"a hunter2\\" --after"',
    "--etcd-s3-secret-key=hunter2 --etcd-s3-access-key hunter2 --after",
    '--vpn-auth="name=tailscale,joinKey=hunter2" --after',
    "--datastore-endpoint='mysql://u:hunter2/x@tcp(db:3306)/k3s' --after",
    # Environments
    'Environment="K3S_TOKEN=a hunter2" after=1',
    "Environment=K3S_TOKEN=hunter2 after=1",
    "K3S_TOKEN='a hunter2'\nafter=1",
    'export AWS_SECRET_ACCESS_KEY="hunter2"\nafter=1',
    'K3S_TOKEN="hunter2\nafter=1',
    'password = "hunter2"\nafter = 1',
    "- name: API_TOKEN\n  value: a hunter2\n- name: after",
    '{"name": "API_TOKEN", "value": "hunter2"}, {"name": "after"}',
    # YAML
    "token: a hunter2\nafter: 1",
    "token: hunter2\r\nafter: 1\r\n",
    "'token': hunter2\nafter: 1",
    "token:\n  hunter2\nafter: 1",
    "token: # rotated\n  hunter2\nafter: 1",
    'token: "one\n  hunter2"\nafter: 1',
    "    client-key-data: hunter2\n    after: 1",
    "  keyData: |\n    hunter2\n\n    hunter2\n  after: 1",
    "- keyData: >-\n    hunter2\n  after: 1",
    "keyData: !!binary |\n  hunter2\nafter: 1",
    "tlsConfig: {keyData: hunter2, after: 1}",
    "args:\n- --token\n- hunter2\n- --after",
    "args: [--token, hunter2, --after]",
    # JSON, and the forms that errors quote it in
    '{"keyData":"hunter2","after":1}',
    '{\n  "KeyData": "hunter2",\n  "after": 1\n}',
    '["--token", "hunter2", "--after"]',
    'err="{\\"keyData\\": \\"hunter2\\", after}"',
    "KeyError({'keyData': 'hunter2', 'after': 1})",
    # URLs, headers and bare keys
    "https://user:hunter2@example.test/after",
    "https://user:p@hunter2@example.test/after",
    "https://hunter2@example.test/after",
    "https://example.test/after?access_token=hunter2",
    "Authorization: Bearer hunter2 after",
    f"joining with K10{'a' * 64}::server:hunter2 after",
    "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n\nhunter2\n-----END RSA PRIVATE KEY-----\nafter",
]
ORDINARY = [
    "- --tls-private-key-file=/srv/server.key",
    "--tls-private-key-file /srv/server.key",
    "--token-file=/etc/token --agent-token-file /etc/token",
    "K3S_TOKEN_FILE=/etc/token",
    "--authentication-token-webhook-cache-ttl=10s",
    "--secrets-encryption --disable traefik",
    "'--token' \\\n\t'--disable'",
    "keyFile: /etc/extender/client.key\ncaData: bm90IGEgc2VjcmV0",
    "topologyKey: kubernetes.io/hostname\nkey: CriticalAddonsOnly",
    "automountServiceAccountToken: false",
    '{"automountServiceAccountToken": false}',
    "- name: certs\n  secret:\n    secretName: extender",
    "- name: TOKEN_FILE\n  value: /etc/token",
    'token: ""',
    "ExecStartPre=/bin/mount -t bpf bpffs /sys/fs/bpf",
    "ExecStartPre=/sbin/iptables -t nat -F",
    "curl -T file http://127.0.0.1:8888/filter?a=b@c",
    "registry.k8s.io/kube-scheduler:v1.34.3@sha256:1f0c",
    "Put the contents in the extender's caData, certData and keyData instead.",
    "-----BEGIN CERTIFICATE-----\nbm90IGEgc2VjcmV0\n-----END CERTIFICATE-----",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_secret_is_masked_and_what_follows_is_not(text):
    masked = mask(text)
    assert "hunter2" not in masked
    assert MASK in masked
    assert "after" in masked
    assert mask(masked) == masked
    assert contains_secret(text.encode())


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_output_is_left_as_it_is(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "filler", ["a", " ", "-", "- ", "\n", "'", '"', "\\", "\\\n", "'\\'", "''", "://a:", "token", "{ ", "\n#"]
)
def test_long_runs_of_awkward_text_are_got_through(filler):
    """A pattern that backtracks would never finish."""
    for opening in ("--token ", "token: ", "token='", '"token": "'):
        assert "hunter2" not in mask(f"password=hunter2\n{opening}{filler * (5000 // len(filler))}")


def test_data_is_masked_by_key_and_by_content():
    data = {"keyData": "a", "args": ("--token=b",), "useToken": True, "token": "", "port": 1}
    assert mask_all(data) == data | {"keyData": MASK, "args": (f"--token={MASK}",)}


@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_a_plan_shows_neither_a_units_token_nor_a_patchs_key(sample, as_json):
    node = sample("k3s")
    node.replace("/etc/systemd/system/k3s.service", "'--write-kubeconfig-mode=0640'", "'-t' \\\n\t'hunter2'")
    certificate, key = (
        base64.b64encode(f"-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n".encode()).decode()
        for kind in ("CERTIFICATE", "PRIVATE KEY")
    )
    tls = {"insecure": True, "certData": certificate, "keyData": key}
    extender = {"urlPrefix": "https://[::1]", "filterVerb": "filter", "enableHTTPS": True, "tlsConfig": tls}
    run = node.run("plan", "-f", "tls=-", *as_json, stdin=json.dumps({"extenders": [extender]}))
    assert "hunter2" not in run.output
    assert key not in run.output
    assert run.output.count(MASK) >= 2


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (
            "http://ann@example.test:hunter2@127.0.0.1:9/a",
            "http://********@example.test:********@127.0.0.1:9/a",
        ),
        ("http://ann:hun/ter#2@3@127.0.0.1:9", "http://ann:********@127.0.0.1:9"),
        ("http://127.0.0.1:9/a@b", "http://127.0.0.1:9/a@b"),
    ],
)
def test_a_password_in_a_url_is_masked_whatever_it_and_the_name_hold(url, shown):
    assert mask(f"urlPrefix: {url}") == f"urlPrefix: {shown}"
