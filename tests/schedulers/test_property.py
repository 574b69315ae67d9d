"""Generated inputs, judged by the real schedulers.

SCHEDPATCH_CASES sets how many cases each test starts a scheduler for, and SCHEDPATCH_SEED the first seed.
"""

import itertools
import os

import pytest

from schedpatch.config.compose import compose
from schedpatch.config.configz import differences
from schedpatch.config.documents import load
from schedpatch.config.tables.versions import HAS_POLICY, accepted_apis
from schedpatch.config.validate import validate
from schedpatch.model import Base, KubeVersion, Refused, Source, errors_in
from tests.lab.binaries import SCHEDULER_VERSIONS
from tests.schedulers.generator import Generator

CASES_PER_VERSION = -(-int(os.environ.get("SCHEDPATCH_CASES", "48")) // len(SCHEDULER_VERSIONS))
FIRST_SEED = int(os.environ.get("SCHEDPATCH_SEED", "0"))


def seeds(minor):
    return itertools.count(FIRST_SEED + minor * 1_000_000)


def accepted_cases(bench, version):
    minor = KubeVersion.parse(version).minor
    for seed in seeds(minor):
        generator = Generator(seed, minor)
        target = bench.target(version, generator.flags())
        try:
            yield seed, target, compose(target, generator.base(), generator.patches())
        except Refused:
            continue


def last_words(log):
    return "\n".join(line[:400] for line in log.splitlines() if not line.startswith(("I", "W", "\t")))[:800]


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_whatever_compose_accepts_the_scheduler_loads(bench, version, record_property):
    failures = []
    for seed, target, rendering in itertools.islice(accepted_cases(bench, version), CASES_PER_VERSION):
        # Serving /configz makes a start several times slower.
        run = bench.start(target, rendering, configz=seed % 5 == 0)
        problems = run.configz and differences(rendering, run.configz, target.version)
        if problems or not run.started:
            problems = problems or last_words(run.log)
            failures.append(f"seed {seed}: {problems}\n{target.flags}\n{''.join(rendering.files.values())}")
    record_property("generated", seed - next(seeds(target.version.minor)) + 1)
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_validate_gives_the_schedulers_verdict(bench, version):
    parsed, failures = KubeVersion.parse(version), []
    for seed in itertools.islice(seeds(parsed.minor), CASES_PER_VERSION):
        generator = Generator(seed, parsed.minor)
        if parsed.minor in HAS_POLICY and generator.chance(0.3):
            document, flags = (
                generator.policy(),
                {"policy-config-file": "file", "kubeconfig": "scheduler.conf"},
            )
        else:
            document, flags = (
                generator.config(generator.pick(*accepted_apis(parsed.minor))),
                {"config": "file"},
            )
            document.setdefault("clientConnection", {})["kubeconfig"] = "scheduler.conf"
        source = Source("file", generator.text(document))
        errors = errors_in(validate(source, parsed, read=lambda path: Source(path, "")))
        run = bench.run(version, {"file": source.text}, flags)
        if run.started == bool(errors):
            failures.append(f"seed {seed}: {errors[0] if errors else last_words(run.log)}\n{source.text}")
    assert not failures, "\n".join(failures)


def behaviour(bench, version, files, flags):
    """What the scheduler says it will run, or None if it rejects the files."""
    dump = bench.directory / "dump.yaml"
    dump.unlink(missing_ok=True)
    bench.run(version, files, {**flags, "write-config-to": str(dump)})
    profiles = (
        load(Source("dump", dump.read_text()))["profiles"] if dump.exists() and dump.stat().st_size else None
    )
    return profiles and {
        (profile["schedulerName"], point, plugin["name"]): (plugin.get("weight") or 1)
        if point == "score"
        else 1
        for profile in profiles
        for point in ("filter", "score", "postFilter", "bind")
        for plugin in profile["plugins"].get(point, {}).get("enabled") or ()
    }


@pytest.mark.parametrize("kind", ["config", "policy"])
def test_a_rewritten_base_runs_the_same_plugins(bench, kind):
    """1.21 is the last version that both reads a Policy and reports the plugins it turned into."""
    version, compared = "1.21.2", 0
    for seed in seeds(21):
        generator = Generator(seed, 21)
        if kind == "policy":
            source = Source("file", generator.text(generator.policy()))
            base, flags = Base(policy=source), {"policy-config-file": "file", "kubeconfig": "scheduler.conf"}
        else:
            document = generator.config("v1beta1") | {"clientConnection": {"kubeconfig": "scheduler.conf"}}
            source = Source("file", generator.text(document))
            base, flags = Base(config=source), {"config": "file"}
        try:
            rendering = compose(bench.target(version), base, [])
        except Refused:
            continue
        if before := behaviour(bench, version, {"file": source.text}, flags):
            after = behaviour(bench, version, rendering.files, rendering.needs.flags)
            assert after == before, f"seed {seed}\n{source.text}"
            if (compared := compared + 1) == CASES_PER_VERSION:
                return
