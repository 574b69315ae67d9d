"""Commands that must be quick."""

import json

from bench.restarts import disturbed, timed


def many(count):
    extenders = [
        {"urlPrefix": f"http://127.0.0.1:8889/{index}", "filterVerb": "filter", "ignorable": True}
        for index in range(count)
    ]
    profiles = [{"schedulerName": f"profile-{index}"} for index in range(count)]
    return json.dumps({"extenders": extenders, "profiles": profiles})


def measure(node, runs):
    node.run("schedpatch apply --extender csi")
    refusals = [
        disturbed(node, "schedpatch apply --scheduler-arg no-such-flag=1", status=2) for _ in range(runs)
    ]
    figures = {
        "refused config: longest wait (s)": [wait for wait, _ in refusals],
        "refused config: answered (s)": [seconds for _, seconds in refusals],
        "status (s)": [timed(node, "schedpatch status") for _ in range(runs)],
        "apply with nothing to do (s)": [timed(node, "schedpatch apply --extender csi") for _ in range(runs)],
    }
    for count in (10, 100):
        node.write(f"/root/{count}.json", many(count))
        figures[f"plan with {count} extenders and profiles (s)"] = [
            timed(node, f"schedpatch plan -f /root/{count}.json") for _ in range(runs)
        ]
    node.run("schedpatch uninstall")
    return figures
