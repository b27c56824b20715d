import pytest


@pytest.fixture(autouse=True)
def temporary_files_are_on_a_disk(monkeypatch):
    """Or the tests' tiny caps would forbid them where the folder is held in memory."""
    monkeypatch.setattr("fastpca.backends.resources.is_held_in_memory", lambda folder: False)
