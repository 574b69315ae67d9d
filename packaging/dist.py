"""Build a release's files: the wheel, the debs, the chart's archive, the manifests and their checksums."""

import argparse
import gzip
import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from schedpatch import __version__

HERE = Path(__file__).resolve().parent
CHART = HERE / "helm/schedpatch"
LOCAL_IMAGE = "localhost/schedpatch"
COPIES = {
    f"schedpatch-{__version__}.yaml": HERE / "manifests/schedpatch.yaml",
    f"schedpatch-retire-{__version__}.yaml": HERE / "manifests/uninstall/retire.yaml",
    f"schedulerpatch-{__version__}.schema.json": HERE / "schema/schedulerpatch.schema.json",
    f"constraints-{__version__}.txt": HERE.parent / "constraints.txt",
}


def wrong_versions(tag: str | None) -> list[str]:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    agrees = {
        "Chart.yaml": chart["version"] == chart["appVersion"] == __version__,
        "CHANGELOG.md": f"\n## {__version__}" in (HERE.parent / "CHANGELOG.md").read_text(),
        f"the tag {tag}": tag in (None, f"v{__version__}"),
    }
    for manifest in (HERE / "manifests").rglob("*.yaml"):
        agrees[manifest.name] = f"{LOCAL_IMAGE}:{__version__}" in manifest.read_text()
    return [name for name in agrees if not agrees[name]]


def with_image(file: Path, image: str) -> bytes:
    return file.read_bytes().replace(LOCAL_IMAGE.encode(), image.encode())


def write_chart(folder: Path, image: str = LOCAL_IMAGE) -> Path:
    """Write what `helm package` would, with the same bytes from every build."""
    archive = folder / f"schedpatch-{__version__}.tgz"
    with gzip.GzipFile(archive, "wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for file in sorted(each for each in CHART.rglob("*") if each.is_file()):
            entry, content = tarfile.TarInfo(str(file.relative_to(CHART.parent))), with_image(file, image)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return archive


def build(folder: Path, image: str, architectures: list[str]) -> None:
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    subprocess.run([*pip, "wheel", "--no-deps", f"--wheel-dir={folder}", HERE.parent], check=True)
    for choice in [[f"--architecture={each}"] for each in architectures] or [[]]:
        deb = [sys.executable, HERE / "deb/build.py", f"--output={folder}", *choice]
        subprocess.run(deb, check=True, stdout=subprocess.DEVNULL)
    write_chart(folder, image)
    for name, source in COPIES.items():
        (folder / name).write_bytes(with_image(source, image))
    sums = (
        f"{hashlib.sha256(each.read_bytes()).hexdigest()}  {each.name}\n" for each in sorted(folder.iterdir())
    )
    (folder / "SHA256SUMS").write_text("".join(sums))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--image", default=LOCAL_IMAGE, help="the repository that the chart and manifests name"
    )
    parser.add_argument(
        "--architecture", action="append", default=[], help="of a deb; by default this machine's"
    )
    parser.add_argument("--tag", help="a git tag, which must be this version's")
    parser.add_argument("--output", type=Path, default=HERE.parent / "dist", metavar="FOLDER")
    options = parser.parse_args()
    if wrong := wrong_versions(options.tag):
        sys.exit(f"the program is {__version__}, but these have another version: {', '.join(wrong)}")
    # Built apart, so that no earlier file gets a checksum and a failed build leaves nothing.
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch), options.image, options.architecture)
        options.output.mkdir(parents=True, exist_ok=True)
        for file in sorted(Path(scratch).iterdir()):
            print(shutil.copy(file, options.output))


if __name__ == "__main__":
    main()
