"""The agent as a plain process on a lab node."""

import json

from tests.lab.errors import LabError, wait_until

INPUT = "/root/agent-input"
LOG = "/root/agent.log"
FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


class LiveAgent:
    def __init__(self, node):
        self.node, self._process, self._mark = node, None, 0
        node.run(f"mkdir -p {INPUT} && touch {LOG}")

    def start(self, program="schedpatch"):
        options = f"--patch-dir {INPUT} --restart-interval 0"  # Tests change things faster than people do.
        self._process = self.node.popen(f"exec {program} agent {options} >>{LOG} 2>&1")

    @property
    def pid(self):
        """On this machine, of the agent's parent."""
        return self._process.pid

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.communicate()

    def ask(self, *options):
        self.node.write(f"{INPUT}/patches.conf", "\n".join(options))

    def get(self, path):
        return self.node.run(["python3", "-c", FETCH, f"http://127.0.0.1:10269{path}"]).stdout

    def forget(self):
        """From here on, only later log entries count."""
        self._mark = len(self._lines())

    def logged(self, event):
        """The entries with this code, or whose event starts so."""
        lines = self._lines()[self._mark :]
        assert all(line.startswith("{") for line in lines), "\n".join(lines)
        entries = map(json.loads, lines)
        return [each for each in entries if each["event"].startswith(event) or each.get("code") == event]

    def wait_for(self, event, timeout=240):
        try:
            return wait_until(lambda: self.logged(event), f"{event} on {self.node.name}", timeout, 0.5)[-1]
        except LabError as error:
            raise LabError(f"{error}\n{self.node.read(LOG)}") from None

    def _lines(self):
        return self.node.read(LOG).split("\n")[:-1]
