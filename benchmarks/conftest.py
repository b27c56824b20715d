import pytest
from threadpoolctl import threadpool_info

RESULTS, NOTES = pytest.StashKey[dict](), pytest.StashKey[list]()


@pytest.fixture
def results(request):
    """By case and method: the seconds, the largest relative error, and the bytes added."""
    return request.config.stash.setdefault(RESULTS, {})


@pytest.fixture
def notes(request):
    return request.config.stash.setdefault(NOTES, [])


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    for blas in threadpool_info():
        if blas["user_api"] == "blas":
            name = " ".join(
                str(blas.get(key, "")) for key in ("internal_api", "version", "architecture")
            )
            write(f"BLAS: {name}, {blas['num_threads']} threads")
    write(f"{'':<18}{'seconds':>10}{'error':>10}{'added MB':>10}{'x fastpca':>11}")
    for name, methods in config.stash.get(RESULTS, {}).items():
        write(name, bold=True)
        for method, (seconds, error, memory) in methods.items():
            ratio = f"{seconds / methods['fastpca'][0]:.2f}" if "fastpca" in methods else ""
            megabytes = "" if memory is None else f"{memory / 1e6:.1f}"
            write(f"  {method:<16}{seconds:>10.3g}{error:>10.3g}{megabytes:>10}{ratio:>11}")
    for note in config.stash.get(NOTES, []):
        write(note)
