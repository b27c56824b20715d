"""EOFs of a century of synthetic monthly sea-surface temperatures on a one-degree grid."""

import time
from pathlib import Path

import fastpca as fp
from fastpca.synthetic import sea_surface

FIGURE = Path("build/demo.png")


def main() -> None:
    field, planted = sea_surface(months=1200, latitudes=180, longitudes=360)
    print(
        f"A synthetic field of {dict(field.sizes)}, {field.nbytes / 1e6:.0f} MB, with known modes\n"
    )

    eof, seconds = fp.EOF(10), []
    for _ in range(2):
        start = time.perf_counter()
        eof.fit(field, dim="time")
        seconds.append(time.perf_counter() - start)
    print(eof.summary())
    print(
        f"\nFitted in {seconds[1]:.2f} s ({seconds[0]:.1f} s the first time, to compile or load "
        "the kernels)"
    )

    agreement = abs((eof.components() * planted).sum(["lat", "lon"]))
    excess = abs(eof.explained_variance() / planted["variance"] - 1)
    print(
        f"Against the planted modes: pattern correlations of at least {agreement.min():.4f}, "
        f"variances within {excess.max():.2%}"
    )

    FIGURE.parent.mkdir(exist_ok=True)
    fp.plot.modes(eof).savefig(FIGURE, dpi=110)
    print(f"Wrote {FIGURE}")


if __name__ == "__main__":
    main()
