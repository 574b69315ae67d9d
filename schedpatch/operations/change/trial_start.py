"""A trial start: how a k3s server that may not lead proves its profiles, with no binary to rehearse with.

It starts once with no leader election, and with one profile under a name that only the canary asks for.
"""

import contextlib
from dataclasses import replace

from schedpatch.cluster.canary import UNSERVED_PROFILE
from schedpatch.cluster.errors import ApiError
from schedpatch.config import documents
from schedpatch.model import CONFIG_FILE, Edit, Plan, Source, digest
from schedpatch.operations.change.canaries import needs_scheduling_proof, unprovable
from schedpatch.operations.change.prepare import judge
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.verify import canary, election


def edits(run: Run, checked: CheckedPlan, sender: canary.Sender) -> list[Edit]:
    """Return the edits for a trial start, or none if the change needs none. Raises `Refused`."""
    wiring, plan, node = checked.wiring, checked.plan, checked.node
    is_possible = wiring.supervisor.traits.restarts_api_server and sender.before == "bound"
    if not (
        is_possible and plan.rendering and needs_scheduling_proof(run, checked) and _has_rivals(run, checked)
    ):
        return []
    config = _trial_config(Source(CONFIG_FILE, plan.rendering.files[CONFIG_FILE]))
    flags = plan.rendering.needs.applied_to(node.base_flags)
    if election.from_settings(flags, config, node.version).enabled:
        reason = "this scheduler may not lead, and its leader-elect flag keeps it from acting alone"
        judge(run, checked, [unprovable("this change to the profiles cannot be rehearsed", reason)])
        return []
    path = f"{node.config_dir}/{CONFIG_FILE}"
    others = [edit for edit in plan.edits if edit.path != path]
    return [Edit(path, "config", wiring.host.read(path), config.text.encode()), *others]


def with_interim(plan: Plan, trial_edits: list[Edit]) -> Plan:
    """Return the plan with the trial config among what its undo may find in the file."""
    if not (trial_edits and plan.rendering):
        return plan
    trial, *others = trial_edits
    final = plan.rendering.files[CONFIG_FILE].encode()
    return replace(plan, edits=(replace(trial, after=final, interim=(digest(trial.after or b""),)), *others))


def _has_rivals(run: Run, checked: CheckedPlan) -> bool:
    if not election.of(checked.wiring).enabled:
        return False
    with contextlib.suppress(ApiError), run.session.api(checked.node) as api:
        return len(api.members()) > 1
    return True


def _trial_config(config: Source) -> Source:
    document, (_, profile) = dict(documents.load(config)), canary.profile_for(config)
    document["profiles"] = [profile | {"schedulerName": UNSERVED_PROFILE}]
    document["leaderElection"] = {"leaderElect": False}
    return Source(config.name, documents.dump(document))
