from layers.merge import DELETE, differences, flatten, merge, nest


def test_nested_keys_survive():
    assert merge({"db": {"host": "a"}}, {"db": {"port": 1}}) == {"db": {"host": "a", "port": 1}}


def test_lists_are_replaced_whole():
    assert merge({"tags": [1, 2]}, {"tags": [3]}) == {"tags": [3]}


def test_a_mapping_replaces_a_scalar():
    assert merge({"log": False}, {"log": {"level": 2}}) == {"log": {"level": 2}}


def test_delete_removes_a_key():
    assert merge({"a": 1, "b": 2}, {"a": DELETE}) == {"b": 2}


def test_arguments_are_left_alone():
    lower = {"db": {"port": 1}}
    merge(lower, {"db": {"port": 2}})
    assert lower == {"db": {"port": 1}}


def test_nest_undoes_flatten():
    tree = {"a": {"b": {"c": 1}, "d": 2}}
    assert nest(flatten(tree)) == tree


def test_differences_show_both_sides():
    assert differences({"a": 1, "b": 2}, {"b": 3}) == {"a": (1, None), "b": (2, 3)}
