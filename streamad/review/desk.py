"""All that the API works with."""

import time
from collections.abc import Callable

from streamad.config import Config
from streamad.review.explainer import Explainer
from streamad.review.trainer import Trainer
from streamad.review.vitals import Vitals
from streamad.store.pipeline import Pipeline


class Desk:
    """`vitals` is None where no stream is scored, as under `streamad review`."""

    def __init__(
        self,
        pipeline: Pipeline,
        config: Config,
        clock: Callable[[], float] = time.time,
        vitals: Vitals | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.config = config
        self.clock = clock
        self.vitals = vitals
        self.explainer = Explainer(pipeline)
        self.trainer = Trainer(pipeline, config, clock)
