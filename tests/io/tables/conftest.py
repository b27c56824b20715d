import pytest

import fastpca as fp


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        (path := tmp_path / "table.csv").write_bytes(text.encode())
        return fp.read_table(path, **options)

    return read_text
