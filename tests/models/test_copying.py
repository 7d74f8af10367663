import pickle

import pytest

from navwatch.models.copying import Copyable


class Node(Copyable):
    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    ("value", "mutate"),
    [
        (Node(1.0), lambda node: setattr(node, "value", 2.0)),
        ([1], lambda items: items.append(2)),
        ({1}, lambda items: items.add(2)),
        ({"key": [Node([1])]}, lambda mapping: mapping["key"][0].value.append(2)),
    ],
    ids=["Copyable", "list", "set", "nested"],
)
def test_copy_is_equal_and_independent(value, mutate):
    original = Node(value)
    clone, snapshot = original.copy(), pickle.dumps(original)
    mutate(original.value)
    assert pickle.dumps(clone) == snapshot != pickle.dumps(original)


def test_other_objects_are_shared():
    model = object()
    assert Node([model]).copy().value[0] is model
