"""Fixtures that make a small study."""

import shutil

import pytest

from support import studies


@pytest.fixture
def folders(tmp_path):
    return studies.write_models(tmp_path)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return studies.create_small(tmp_path_factory.mktemp("template"))


@pytest.fixture
def folder(template, tmp_path):
    """Return a fresh copy of a study of two models, with three sheets of two trials and two checks."""
    return shutil.copytree(template, tmp_path / "study")
