"""Files that the stand-ins generate, and credentials signed by the backing cluster's CA."""

import base64
import subprocess
from pathlib import Path

import yaml

CA = Path("/etc/kubernetes/pki/ca")
SCHEDULER_SUBJECT = "/CN=system:kube-scheduler"
ADMIN_SUBJECT = "/O=system:masters/CN=system:admin"


def replace_if_changed(path: Path, text: str, mode: int, staging: Path | None = None) -> None:
    if path.exists() and path.read_bytes() == text.encode() and path.stat().st_mode & 0o777 == mode:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (staging or path.parent) / f".{path.name}.tmp"
    temporary.write_text(text)
    temporary.chmod(mode)
    temporary.rename(path)


def issue_certificate(stem: Path, subject: str, names: str = "") -> None:
    """Write STEM.crt and STEM.key, unless they exist."""
    if not stem.with_suffix(".crt").exists():
        command = ["sh", "/opt/lab/issue_certificate.sh", CA, stem, subject, names]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def issue_serving_certificate(stem: Path) -> None:
    issue_certificate(stem, "/CN=kube-scheduler", "IP:127.0.0.1,DNS:localhost")


def kubeconfig(server: str, ca_file: Path, client: Path, embed: bool) -> str:
    def entry(key: str, file: Path) -> dict[str, str]:
        return {f"{key}-data": base64.b64encode(file.read_bytes()).decode()} if embed else {key: str(file)}

    cluster = {"server": server, **entry("certificate-authority", ca_file)}
    user = entry("client-certificate", client.with_suffix(".crt"))
    user |= entry("client-key", client.with_suffix(".key"))
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "Default",
            "clusters": [{"name": "local", "cluster": cluster}],
            "contexts": [{"name": "Default", "context": {"cluster": "local", "user": "user"}}],
            "users": [{"name": "user", "user": user}],
        }
    )
