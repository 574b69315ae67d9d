"""Is what must be refused still refused?"""

import contextlib
from collections.abc import Sequence

from schedpatch.config.profiles import Profile
from schedpatch.config.tables import placement_rules
from schedpatch.config.tables.placement_rules import PlacementRule
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.model import Finding
from schedpatch.simulator import rule_probes
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify.harm.comparison import Config, ConfigPair, in_words


def check(compared: ConfigPair) -> list[Finding]:
    """Report the rules that a profile stops enforcing."""
    after = compared.after.profiles
    suspects = [each for each in after.values() if _is_suspect(compared, each)]
    if not suspects:
        return []
    models = sorted({model.name for each in suspects for model in _models_for(compared, each)})
    broken_before = _probe(compared, compared.before, models)
    broken_after = _probe(compared, compared.after, [each.name for each in suspects]) if broken_before else {}
    findings = []
    for profile in suspects:
        others = _models_for(compared, profile)
        lost = profile.dropped_rules.difference(*(each.dropped_rules for each in others))
        is_judged = profile.name in broken_after and all(each.name in broken_before for each in others)
        if is_judged:  # The scheduler outranks the tables on the rules that it was asked about.
            seen = broken_after[profile.name].difference(*(broken_before[each.name] for each in others))
            lost = (lost - rule_probes.PROBED) | seen
        if lost:
            findings.append(_finding(compared, profile, lost, is_judged))
    return findings


def _models_for(compared: ConfigPair, profile: Profile) -> list[Profile]:
    """Return what it is held to: its own earlier form, or for a new one, what all the others enforce."""
    before = compared.before.profiles
    return [before[profile.name]] if profile.name in before else list(before.values())


def _is_suspect(compared: ConfigPair, profile: Profile) -> bool:
    return compared.gates_differ or all(map(profile.may_enforce_less_than, _models_for(compared, profile)))


def _probe(compared: ConfigPair, config: Config, names: Sequence[str]) -> dict[str, set[PlacementRule]]:
    """Ask a real scheduler. Where it cannot say, the tables decide."""
    with contextlib.suppress(SimulationUnavailable):
        return rule_probes.broken_rules(compared.setup(config), names, compared.stop)
    return {}


def _finding(compared: ConfigPair, profile: Profile, lost: set[PlacementRule], is_judged: bool) -> Finding:
    rules = sorted(lost, key=placement_rules.ALL.index)
    message = f"{compared.preface}the profile {profile.name} does not enforce {in_words(rules, 'or')}"
    place = profile.where_disabled(rules[0])
    remedy = f"Keep {'that plugin' if len(rules) == 1 else 'those plugins'} on."
    if any("score" in IN_TREE[each.plugin].points and each.points == ("filter",) for each in rules):
        remedy += " To turn off only a preference, disable its plugin under score."
    if not is_judged and (foreign := profile.foreign_plugins):
        return Finding("warning", "rule-dropped", f"{message}, unless {min(foreign)} does", str(place or ""))
    return Finding("error", "rule-dropped", message, str(place or ""), remedy, forceable=True)
