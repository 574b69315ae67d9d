"""How long pods wait to be bound while something is done to the scheduler."""

import subprocess
from pathlib import Path

SCRIPT = "/opt/lab/pod_stream.py"


class PodWaits:
    """After the `with`, `longest` is the longest that any pod created during it waited, in seconds."""

    def __init__(self, node):
        self._node = node
        self.longest = None

    def __enter__(self):
        self._node.write(SCRIPT, Path(__file__).with_name("pod_stream.py").read_text())
        self._stream = self._node.popen(["python3", SCRIPT], stdin=subprocess.PIPE)
        if self._stream.stdout.readline().strip() != "ready":
            raise RuntimeError(f"the stream of pods did not start: {self._stream.communicate()[1]}")
        return self

    def __exit__(self, *_):
        self.longest = float(self._stream.communicate("")[0])
