import shlex

import pytest
from support import make_field

from fastpca.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        return stopped.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    make_field().to_netcdf("in.nc")
    return run
