"""Write a one-layer container image, in `docker save` format, to standard output.

Standard input is JSON: `tag`, `config` (the image's own), and `files` (path in the image to path here).
"""

import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

# ldd calls some Go programs statically linked although they start through the loader.
LOADER = "/lib64/ld-linux-x86-64.so.2"


def shared_libraries(sources: list[Path]) -> set[str]:
    files = [file for source in sources for file in (source.rglob("*") if source.is_dir() else [source])]
    programs = [file for file in files if file.is_file() and is_elf(file)]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {LOADER, *re.findall(r"(/\S+) \(0x", listing)}


def is_elf(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4) == b"\x7fELF"


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    return member


def build_layer(files: dict[str, str]) -> bytes:
    libraries = {library: library for library in shared_libraries([Path(path) for path in files.values()])}
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", copybufsize=1 << 20) as tar:
        for target, source in sorted({**libraries, **files}.items()):
            tar.add(Path(source).resolve(strict=True), target, filter=owned_by_root)
    return layer.getvalue()


def main() -> None:
    request = json.load(sys.stdin)
    layer = build_layer(request["files"])
    image = {
        "architecture": "amd64",
        "os": "linux",
        "config": request["config"],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [request["tag"]], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(image).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    for name, content in members.items():
        header = tarfile.TarInfo(name)
        header.size = len(content)
        sys.stdout.buffer.writelines([header.tobuf(), content, bytes(-len(content) % tarfile.BLOCKSIZE)])
    sys.stdout.buffer.write(bytes(2 * tarfile.BLOCKSIZE))


if __name__ == "__main__":
    main()
