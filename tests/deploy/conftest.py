import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

COMPONENTS = ("retrain", "gpu", "monitoring", "scaling")


@pytest.fixture
def deploy(folder):
    """A copy of deploy/, without anybody's secrets."""
    shipped = Path(__file__).parents[2] / "deploy"
    return shutil.copytree(shipped, folder / "deploy", ignore=shutil.ignore_patterns(".env"))


@pytest.fixture
def validator(folder):
    """Runs a program in a bare environment, or skips the test if it is not installed."""

    def run(program, *arguments, fails=False, **variables):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
        env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | variables
        done = subprocess.run([program, *arguments], capture_output=True, text=True, env=env)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def manifests(deploy, validator):
    """What kustomize makes once these components are uncommented, by "kind/name"."""

    def build(components=COMPONENTS):
        path = deploy / "kubernetes" / "kustomization.yaml"
        for name in components:
            path.write_text(path.read_text().replace(f"# - {name} ", f"  - {name} "))
        done = validator("kustomize", "build", path.parent)
        assert not done.stderr
        found = yaml.safe_load_all(done.stdout)
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in found}

    return build
