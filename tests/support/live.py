"""The installed command line, run on a lab node."""

import json

from tests.lab import wait_until
from tests.support.samples import Run


def schedpatch(node, *args, status=0, timeout=300):
    """Fails the test unless it exits with `status`; None accepts any but a bug."""
    result = node.run(["schedpatch", *map(str, args)], check=False, timeout=timeout)
    run = Run(result.returncode, result.stdout, result.stderr)
    assert run.status == status or (status is None and run.status != 5), f"exit {run.status}\n{run.output}"
    return run


def extender_is_called(node, port=8889):
    """For a new pod, which must also get bound."""
    return node.bind_pod() in node.extender_calls(port)


def configz(node):
    """For about 0.1 s after it is healthy, a scheduler has no client CA and takes everyone for anonymous."""

    def answer():
        result = node.run(
            'for part in certificate key; do sed -n "s/.*client-$part-data: //p" /etc/kubernetes/admin.conf'
            " | base64 -d; done >/root/admin.pem; curl -sSk --cert /root/admin.pem "
            "https://127.0.0.1:10259/configz"
        )
        return "system:anonymous" not in result.stdout and result.stdout

    shown = wait_until(answer, "the scheduler to know the admin's certificate", timeout=10)
    assert "componentconfig" in json.loads(shown), shown
    return shown
