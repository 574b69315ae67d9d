"""A real HTTP extender on a node, as a transient systemd unit."""

import json
from dataclasses import dataclass
from typing import Literal

from tests.lab.errors import LabError, wait_until
from tests.lab.shell import Shell

Mode = Literal["answers", "hangs", "500", "html", "no-nodes", "empty", "cannot-bind"]
TLS_FOLDER = "/etc/lab-extender"


@dataclass(frozen=True)
class Extender:
    """What a scheduler config needs to call it. The files are on the node, once TLS was asked for."""

    url: str
    ca_file: str = f"{TLS_FOLDER}/ca.crt"
    cert_file: str = f"{TLS_FOLDER}/client.crt"
    key_file: str = f"{TLS_FOLDER}/client.key"


def start(node: Shell, port: int, mode: Mode, only: str, tls: bool, client_certificate: bool) -> Extender:
    stop(node, port)
    node.write(_log(port), "")
    command = ["python3", "/opt/lab/extender.py", f"--port={port}", f"--mode={mode}", f"--log={_log(port)}"]
    command.append(f"--only={only}")
    tls = tls or client_certificate
    if tls:
        if not node.exists(TLS_FOLDER):
            issue_certificates(node, new_ca=True)
        command.append(f"--tls-folder={TLS_FOLDER}")
    if client_certificate:
        command.append("--require-client-certificate")
    node.run(["systemd-run", "--collect", f"--unit={_unit(port)}", *command])
    wait_until(lambda: _listening(node, port), f"the extender on port {port}", interval=0.05)
    return Extender(f"{'https' if tls else 'http'}://127.0.0.1:{port}")


def stop(node: Shell, port: int) -> None:
    node.run(["systemctl", "stop", _unit(port)], check=False)


def pods_seen(node: Shell, port: int, verb: str | None) -> list[str]:
    calls = [json.loads(line) for line in node.read(_log(port)).splitlines()]
    return [call["pod"] for call in calls if call["pod"] and verb in (None, call["verb"])]


def _listening(node: Shell, port: int) -> bool:
    pid = node.run(["systemctl", "show", "--property=MainPID", "--value", _unit(port)]).stdout.strip()
    if pid == "0":
        journal = node.run(["journalctl", "--output=cat", f"--unit={_unit(port)}"]).stdout
        raise LabError(f"the extender did not start:\n{journal}")
    return f"pid={pid}," in node.run(["ss", "-Hltnp", f"sport = :{port}"]).stdout


def issue_certificates(
    node: Shell, names: str = "IP:127.0.0.1,DNS:localhost", *, new_ca: bool = False
) -> None:
    """For extenders that start from now on. Files are overwritten in place."""
    if new_ca:
        node.run(f"""mkdir -p {TLS_FOLDER} && cd {TLS_FOLDER} &&
            openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
                -subj /CN=extender-ca -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.crt &&
            sh /opt/lab/issue_certificate.sh ca client /CN=scheduler
        """)
    node.run(f"cd {TLS_FOLDER} && sh /opt/lab/issue_certificate.sh ca server /CN=extender {names}")


def _unit(port: int) -> str:
    return f"lab-extender-{port}.service"


def _log(port: int) -> str:
    return f"/var/log/lab-extender-{port}.jsonl"
