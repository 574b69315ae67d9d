"""All that happens on a fake node, in order, and a way to step in at any point of it."""


class Killed(BaseException):
    """Raised by whatever a killed command goes on to try, so that it cannot clear up after itself."""


class Events(list):
    """Lines such as `write PATH`, `run COMMAND`, `say PROGRESS`, `api VERB PLURAL/NAME` and `start NAME`."""

    def __init__(self):
        super().__init__()
        self.killed, self._hooks = False, []

    def note(self, event):
        """Called just ahead of the event, which an exception therefore prevents."""
        for hook in [] if self.killed else list(self._hooks):
            if event.startswith(hook["start"]):
                hook["skip"] -= 1
                if -hook["times"] <= hook["skip"] < 0:
                    hook["action"]()
        if self.killed:
            raise Killed
        self.append(event)

    def before(self, start, action, *, skip=0, times=1):
        """Act ahead of the next events that start so, once `skip` of them have gone by."""
        self._hooks.append({"start": start, "action": action, "skip": skip, "times": times})

    def fail(self, start, error, **when):
        def action():
            raise error

        self.before(start, action, **when)

    def forget(self):
        self.clear()
        self._hooks.clear()

    def like(self, *starts):
        return [event for event in self if event.startswith(starts)]

    def assert_in_order(self, *starts):
        rest = iter(self)
        for start in starts:
            assert any(event.startswith(start) for event in rest), "\n".join(
                [f"no {start!r} in turn:", *self]
            )
