import threading

from schedpatch.host import commands


def test_output_and_status_come_back():
    result = commands.execute(["sh", "-c", "echo out; sleep 0.3; echo why >&2; exit 3"], timeout=60)
    assert (result.status, result.output, result.last_error_line) == (3, "out\n", "why")


def test_a_command_ends_at_its_timeout_or_when_told_to_stop():
    assert "did not finish" in commands.execute(["sleep", "3600"], timeout=0.1).last_error_line
    stop = threading.Event()
    threading.Timer(0.1, stop.set).start()
    assert commands.execute(["sleep", "3600"], timeout=3600, stop=stop).last_error_line == "interrupted"
