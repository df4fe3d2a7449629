"""Whether one design beats another by more than the choice of test images explains."""

import numpy as np
import pandas as pd

RESAMPLES = 10_000


def paired_interval(differences: pd.Series, patients: pd.Series) -> tuple[float, float]:
    """The 95% interval of the mean difference by image, resampling whole patients."""
    by_patient = differences.groupby(patients).agg(["sum", "count"]).to_numpy()
    if len(by_patient) < 2:
        return np.nan, np.nan
    times_drawn = np.random.default_rng(0).multinomial(
        len(by_patient), np.ones(len(by_patient)) / len(by_patient), RESAMPLES
    )
    totals = times_drawn @ by_patient
    low, high = np.percentile(totals[:, 0] / totals[:, 1], [2.5, 97.5])
    return float(low), float(high)
