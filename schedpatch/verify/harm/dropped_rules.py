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
from schedpatch.verify.harm.comparison import Comparison, Config, in_words


def check(compared: Comparison) -> list[Finding]:
    """Report the rules that a profile stops enforcing. A new one must enforce what all the others do."""
    before, after = compared.before.profiles, compared.after.profiles
    peers = {name: [name] if name in before else list(before) for name in after}
    suspects = [
        name
        for name, profile in after.items()
        if compared.gates_differ or all(profile.may_enforce_less_than(before[each]) for each in peers[name])
    ]
    if not suspects:
        return []
    was = _probe(compared, compared.before, sorted({each for name in suspects for each in peers[name]}))
    now, findings = _probe(compared, compared.after, suspects) if was else {}, []
    for name in suspects:
        lost = after[name].dropped_rules.difference(*(before[each].dropped_rules for each in peers[name]))
        if is_judged := name in now and was.keys() >= set(peers[name]):
            lost = (lost - rule_probes.PROBED) | now[name].difference(*(was[each] for each in peers[name]))
        findings += [_finding(compared, after[name], lost, is_judged)] if lost else []
    return findings


def _probe(compared: Comparison, config: Config, names: Sequence[str]) -> dict[str, set[PlacementRule]]:
    """Ask a real scheduler. Where it cannot say, the tables decide."""
    with contextlib.suppress(SimulationUnavailable):
        return rule_probes.broken_rules(compared.setup(config), names, compared.stop)
    return {}


def _finding(compared: Comparison, profile: Profile, lost: set[PlacementRule], is_judged: bool) -> Finding:
    rules = sorted(lost, key=placement_rules.ALL.index)
    message = f"{compared.preface}the profile {profile.name} does not enforce {in_words(rules, 'or')}"
    place = profile.where_disabled(rules[0])
    remedy = f"Keep {'that plugin' if len(rules) == 1 else 'those plugins'} on."
    if any("score" in IN_TREE[each.plugin].points and each.points == ("filter",) for each in rules):
        remedy += " To turn off only a preference, disable its plugin under score."
    if not is_judged and (foreign := profile.foreign_plugins):
        return Finding("warning", "rule-dropped", f"{message}, unless {min(foreign)} does", str(place or ""))
    return Finding("error", "rule-dropped", message, str(place or ""), remedy, forceable=True)
