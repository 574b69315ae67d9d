"""What an idle agent lets go of."""

import weakref

from schedpatch import memory


class Parsed:
    pass


def test_a_cached_result_is_reused_until_memory_is_released():
    parse = memory.cached_until_idle(lambda text: Parsed())
    first = weakref.ref(parse("a"))
    assert parse("a") is first()

    memory.release_unused()
    assert first() is None
