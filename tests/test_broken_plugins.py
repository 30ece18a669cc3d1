"""A plugin that goes wrong is reported by name, and breaks nothing else."""

import pytest

from streamad.plugins import registry

HOOK = "from streamad import Lazy, hookimpl\n@hookimpl\ndef streamad_"
PLUGINS = {
    "unimportable": "import no_such_library",
    "usurper": HOOK + "detectors(): return {'iforest': Lazy('x:Y', 'A copy')}",
    "misspelt": HOOK + "detector(): return {}",
    "commandless": HOOK + "commands(app): raise ValueError",
    "hollow": HOOK + "detectors(): return {'hollow': Lazy('no_such_library:Y', 'Fails later')}",
}


@pytest.fixture(autouse=True)
def installed(folder, monkeypatch):
    for name, code in PLUGINS.items():
        (folder / f"{name}.py").write_text(code)
    metadata = folder / "broken-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1\n")
    lines = (f"{name} = {name}" for name in PLUGINS)
    (metadata / "entry_points.txt").write_text("\n".join(["[streamad]", *lines]))
    (folder / "amounts.csv").write_text("amount\n" + "".join(f"{n % 7}.5\n" for n in range(100)))
    monkeypatch.syspath_prepend(folder)
    registry.cache_clear()
    yield
    registry.cache_clear()


@pytest.mark.parametrize("name", ["unimportable", "usurper", "misspelt", "commandless"])
def test_it_is_reported_by_name_and_the_rest_works(cli, name):
    outcome = cli("train", "amounts.csv", "--detector", "iforest", "-o", "model")
    assert outcome.status == 0
    assert f"warning: plugin {name!r}" in outcome.err


def test_a_lazy_offer_that_cannot_be_imported_fails_only_when_chosen(cli):
    assert "Fails later" in cli("plugins").out
    error = cli("train", "amounts.csv", "--detector", "hollow", "-o", "model").error
    assert "plugin 'hollow' failed to import" in error
