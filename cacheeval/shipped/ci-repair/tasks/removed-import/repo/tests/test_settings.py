from layers.settings import Settings

DEFAULTS = {"debug": False, "hosts": [], "db": {"port": 5432, "name": "app"}}


def test_the_last_layer_wins():
    assert Settings(DEFAULTS).add("file", {"db": {"name": "shop"}})["db.name"] == "shop"


def test_environment_numbers_are_numbers():
    assert Settings(DEFAULTS).add_environment({"APP_DB__PORT": "6432"})["db.port"] == 6432


def test_environment_off_is_false():
    assert Settings(DEFAULTS).add_environment({"APP_DEBUG": "Off"})["debug"] is False


def test_environment_lists_split_on_commas():
    assert Settings(DEFAULTS).add_environment({"APP_HOSTS": "a, b"})["hosts"] == ["a", "b"]


def test_a_misspelt_variable_is_refused():
    try:
        Settings(DEFAULTS).add_environment({"APP_DEBGU": "1"})
    except KeyError:
        pass
    else:
        raise AssertionError("no KeyError")


def test_origin_names_the_layer():
    settings = Settings(DEFAULTS).add("file", {"debug": True})
    assert (settings.origin("debug"), settings.origin("db.port")) == ("file", "defaults")
