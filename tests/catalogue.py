"""One of each space-time model, for the tests that all must pass."""

import fastpca as fp

SERIES_MODELS = [
    fp.HilbertEOF(3),
    fp.SSA(3, window=9),
    fp.ExtendedEOF(3, window=3, step=2),
    fp.CyclostationaryEOF(3, period=4),
    fp.POP(3),
    fp.CyclostationaryPOP(3, period=4),
    fp.MultitaperSVD(3),
    fp.FrequencyPCA(3),
    fp.MaxAutocorrelation(3),
]
PAIRED_MODELS = [fp.MaxCovariance(3), fp.CCA(3), fp.RDA(3), fp.SignalToNoise(3)]
