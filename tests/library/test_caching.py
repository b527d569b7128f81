import threading
from concurrent.futures import ThreadPoolExecutor

from opverify.caching import cached_property


class Slow:
    def __init__(self):
        self.has_started, self.may_end, self.computations = threading.Event(), threading.Event(), 0

    @cached_property
    def value(self):
        self.computations += 1
        self.has_started.set()
        return self.may_end.wait(120)


def test_a_value_is_computed_once_and_holds_up_no_other_object():
    slow, quick = Slow(), Slow()
    quick.may_end.set()
    with ThreadPoolExecutor(3) as threads:
        waiting = [threads.submit(lambda: slow.value) for _ in range(3)]
        slow.has_started.wait()
        assert quick.value
        assert not any(each.done() for each in waiting)
        slow.may_end.set()
    assert ([each.result() for each in waiting], slow.computations) == ([True] * 3, 1)
