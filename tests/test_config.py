import pytest

from streamad import StreamadError
from streamad.config import load_config


def test_flags_beat_the_environment_which_beats_the_file(configure, monkeypatch):
    configure(
        source={"url": "a", "batch_size": 7}, sinks=[{"url": "x", "only_alerts": True}], name="file"
    )
    monkeypatch.setenv("STREAMAD_SOURCE__URL", "b")
    monkeypatch.setenv("STREAMAD_SINKS__0__URL", "y")
    monkeypatch.setenv("STREAMAD_RETRAIN__EVERY", "2h")
    monkeypatch.setenv("STREAMAD_FIELDS__IGNORE", '["note"]')
    monkeypatch.setenv("STREAMAD_NAME", "environment")
    config = load_config(overrides={"name": "flag", "source": {"url": None}})
    assert (config.name, config.source.url, config.source.batch_size) == ("flag", "b", 7)
    assert (config.sinks[0].url, config.sinks[0].only_alerts) == ("y", True)
    assert (config.retrain.every, config.fields.ignore) == (7200, ("note",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sorce": {"url": "a"}}, "unknown setting 'sorce'; did you mean 'source'"),
        ({"source": {"uri": "a"}}, "unknown setting 'source.uri'; did you mean 'url'"),
        ({"sinks": [{"url": "a", "alerts": True}]}, "did you mean 'only_alerts'"),
        ({"retrain": {"every": "soon"}}, "bad setting 'retrain.every'.*\"1h\""),
    ],
)
def test_mistakes_name_the_key(configure, settings, message):
    configure(**settings)
    with pytest.raises(StreamadError, match=message):
        load_config()


def test_a_misspelt_variable_is_an_error(folder, monkeypatch):
    monkeypatch.setenv("STREAMAD_MODEL__ALERT_RAT", "0.1")
    with pytest.raises(StreamadError, match="did you mean 'alert_rate'"):
        load_config()
