"""Chooses the rows that say what is ordinary. Unlabelled anomalies must not set the threshold."""

import numpy as np
from numpy.typing import NDArray

from streamad.config import ModelSettings
from streamad.records.values import Floats

ALERTS_IN_REFERENCE = 50  # enough to place the threshold within about 15%
SCARCE_ROWS = 2_000  # of these first rows the detector keeps more
LEAST_ANOMALIES = 5
CLEAR_SHARE = 0.03  # of traffic, at most, may score as high as the typical known anomaly


def full_size(alert_rate: float) -> int:
    return round(ALERTS_IN_REFERENCE / alert_rate)


def reference_size(traffic: int, settings: ModelSettings) -> int:
    """How many of the unlabelled rows to keep from the detector."""
    spare = min(traffic, SCARCE_ROWS) / 5 + max(traffic - SCARCE_ROWS, 0)
    most = min(spare, traffic * settings.reference_share, full_size(settings.alert_rate))
    return max(int(most), 1)


def ordinary_rows(reference: Floats, anomalies: Floats) -> NDArray[np.bool_]:
    """Which reference rows to keep, given their scores and those of held-out known anomalies.

    Rows that score like the known anomalies are dropped, but only if those stand clear of the
    traffic. Otherwise the dropped rows would be ordinary ones, and false alerts would multiply.
    """
    everything = np.ones(len(reference), bool)
    if len(anomalies) < LEAST_ANOMALIES:
        return everything
    ordinary = reference < np.median(anomalies)
    return ordinary if ordinary.mean() >= 1 - CLEAR_SHARE else everything
