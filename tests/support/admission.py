"""A cluster that is strict about the pods that it admits."""

import contextlib
import json

from tests.lab import wait_until

NAMESPACE = "--namespace=kube-system"


@contextlib.contextmanager
def pods_must(node, expression, message):
    """A policy that turns down every new pod for which the CEL expression is false, as `unknown` must be."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = {"expression": expression, "message": message}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]},
        "ValidatingAdmissionPolicyBinding": {"policyName": "lab", "validationActions": ["Deny"]},
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "lab"}}
    policy = "\n".join(json.dumps(common | {"kind": kind, "spec": spec}) for kind, spec in specs.items())

    def is_enforced():
        unknown = ("run", "schedpatch-canary", "--image=unknown", "--dry-run=server")
        return message in node.kubectl(*unknown, check=False).stderr

    node.kubectl("create", "--filename=-", input=policy)
    try:
        wait_until(is_enforced, "the policy to take effect")
        yield
    finally:
        node.kubectl("delete", "--filename=-", input=policy)
        wait_until(lambda: not is_enforced(), "the policy to lapse")


@contextlib.contextmanager
def strict(node):
    """The `restricted` Pod Security Standard, a quota that wants resources, and an image allow-list."""
    label = "pod-security.kubernetes.io/enforce"
    node.kubectl("label", "namespace", "kube-system", f"{label}=restricted")
    node.kubectl("create", "quota", "lab", NAMESPACE, "--hard=requests.cpu=100,limits.memory=100Gi")
    node.kubectl("wait", "quota/lab", NAMESPACE, "--for=jsonpath={.status.used}")
    allowed = "object.spec.containers.all(c, c.image.startsWith('registry.k8s.io/'))"
    try:
        with pods_must(node, allowed, "not an allowed image"):
            yield
    finally:
        node.kubectl("delete", "quota", "lab", NAMESPACE)
        node.kubectl("label", "namespace", "kube-system", f"{label}-")
