"""`python -m tests.fuzz [SECONDS [TARGET...]]` fuzzes each target in turn, for 180 s unless told."""

import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["schedpatch"]):
    from tests.fuzz.targets import EXAMPLES

TARGETS = {target.__name__: target for target in EXAMPLES}
FINDINGS = Path("build/fuzz")


def fuzz(name, seconds):
    """Never returns: libFuzzer ends the process, so each target needs its own."""
    corpus = FINDINGS / name
    corpus.mkdir(parents=True, exist_ok=True)
    for index, example in enumerate(EXAMPLES[TARGETS[name]]):
        (corpus / f"example-{index}").write_bytes(example)
    options = [f"-max_total_time={seconds}", "-max_len=1024", "-timeout=10", "-print_final_stats=1"]
    atheris.Setup([name, *options, "-verbosity=0", f"-artifact_prefix={corpus}-", str(corpus)], TARGETS[name])
    atheris.Fuzz()


def main(seconds="180", *names):
    if len(names) == 1:
        fuzz(names[0], seconds)
    failed = []
    for name in names or TARGETS:
        print(f"Fuzzing {name} for {seconds} s", flush=True)
        if subprocess.run([sys.executable, "-m", "tests.fuzz", seconds, name]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}. The inputs are in {FINDINGS}; keep each as a unit test.")


main(*sys.argv[1:])
