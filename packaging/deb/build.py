"""Build a .deb that needs only the system's Python: every library is bundled, for each version of it."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
PYTHON_MINORS = range(10, 15)
BACKPORTS = ("exceptiongroup",)
"""pip reads `python_version` markers for the Python that runs it, so it may miss these."""
GLIBC_MINOR = 28
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
COMPLETIONS = {
    "bash": "usr/share/bash-completion/completions/schedpatch",
    "zsh": "usr/share/zsh/vendor-completions/_schedpatch",
    "fish": "usr/share/fish/vendor_completions.d/schedpatch.fish",
}
FILES = {
    "DEBIAN/postinst": HERE / "postinst",
    "DEBIAN/postrm": HERE / "postrm",
    "DEBIAN/prerm": HERE / "prerm",
    "etc/schedpatch/patches.conf": HERE / "patches.conf",
    "usr/bin/kubectl-schedpatch": HERE / "launcher.py",
    "usr/bin/schedpatch": HERE / "launcher.py",
    "usr/lib/systemd/system/schedpatch.service": CHECKOUT / "systemd/schedpatch.service",
    "usr/share/doc/schedpatch/copyright": CHECKOUT / "LICENSE",
}


def pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True)


def constraints_for(minor: int) -> str:
    """With the markers worked out for that Python, since pip would read them for its own."""
    pins = []
    for line in (CHECKOUT / "constraints.txt").read_text().splitlines():
        marked = re.fullmatch(r'(.+); python_version (<|>=) "3\.(\d+)"', line)
        if not marked:
            pins.append(line)
        elif (minor < int(marked[3])) == (marked[2] == "<"):
            pins.append(marked[1])
    return "\n".join(pins)


def download(wheel: Path, minor: int, architecture: str, folder: Path) -> dict[str, Path]:
    """The wheel and all that it needs on one Python, by file name."""
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, GLIBC_MINOR + 1))]
    options = [f"--platform={tag}_{MACHINES[architecture]}" for tag in tags]
    constraints = folder.with_name(f"constraints-3.{minor}.txt")
    constraints.write_text(constraints_for(minor))
    options.append(f"--constraint={constraints}")
    options += ["--only-binary=:all:", f"--python-version=3.{minor}", f"--dest={folder}"]
    pip("download", *options, wheel, *BACKPORTS)
    return {file.name: file for file in folder.iterdir()}


def bundle(wheel: Path, architecture: str, scratch: Path, libraries: Path) -> None:
    """A wheel that every Python uses is unpacked once."""
    with ThreadPoolExecutor() as pool:
        downloads = {
            minor: pool.submit(download, wheel, minor, architecture, scratch / f"3.{minor}")
            for minor in PYTHON_MINORS
        }
    wheels = {minor: future.result() for minor, future in downloads.items()}
    unpacked = {
        (("common" if all(name in each for each in wheels.values()) else f"python3.{minor}"), name): file
        for minor, files in wheels.items()
        for name, file in files.items()
    }
    for (folder, _), file in unpacked.items():
        with zipfile.ZipFile(file) as archive:
            archive.extractall(libraries / folder)


def completion(shell: str) -> str:
    asking = os.environ | {"_SCHEDPATCH_COMPLETE": f"source_{shell}"}
    script = subprocess.check_output([sys.executable, "-m", "schedpatch"], env=asking, text=True).strip()
    # zsh runs an autoloaded file as the completer itself, so the first Tab must complete too.
    return script + ('\n_schedpatch_completion "$@"\n' if shell == "zsh" else "\n")


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755 if text.startswith("#!") else 0o644)


def build(architecture: str, output: Path, scratch: Path) -> Path:
    pip("wheel", "--no-deps", f"--wheel-dir={scratch}", CHECKOUT)
    wheel = next(scratch.glob("schedpatch-*.whl"))
    version = wheel.name.split("-")[1]

    tree = scratch / "tree"
    bundle(wheel, architecture, scratch, tree / "usr/lib/schedpatch")
    for path, source in FILES.items():
        write(tree / path, source.read_text())
    for shell, path in COMPLETIONS.items():
        write(tree / path, completion(shell))
    write(tree / "DEBIAN/conffiles", "".join(f"/{path}\n" for path in FILES if path.startswith("etc/")))
    fields = {
        "version": version,
        "architecture": architecture,
        "kibibytes": sum(file.stat().st_size for file in tree.rglob("*")) // 1024,
        "oldest": PYTHON_MINORS[0],
        "too_new": PYTHON_MINORS[-1] + 1,
        "glibc": GLIBC_MINOR,
    }
    write(tree / "DEBIAN/control", (HERE / "control").read_text().format(**fields))

    output.mkdir(parents=True, exist_ok=True)
    package = output / f"schedpatch_{version}_{architecture}.deb"
    # Every dpkg reads xz. Its higher levels take far longer for little.
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", tree, package], check=True)
    return package


def main() -> None:
    native = next((name for name, machine in MACHINES.items() if machine == platform.machine()), "amd64")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", choices=MACHINES, default=native)
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist", metavar="FOLDER")
    options = parser.parse_args()
    if not shutil.which("dpkg-deb"):
        sys.exit("dpkg-deb is needed: install the dpkg package")
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        print(build(options.architecture, options.output, Path(scratch)))


if __name__ == "__main__":
    main()
