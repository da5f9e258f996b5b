"""The objects that all parts of a run share."""

import contextlib
from dataclasses import dataclass

from detext.cluster.interrupts import Interrupts
from detext.cluster.replicas import Replicas
from detext.cluster.team import Team
from detext.train.run_directory.directory import RunDirectory
from detext.train.run_directory.run_log import RunLog


@dataclass(frozen=True)
class Context:
    """This process's handles on the run's directory and logs, on the cluster, and on interrupts."""

    run: RunDirectory
    run_log: RunLog
    team: Team
    replicas: Replicas
    interrupts: Interrupts
    scratch: str  # A local folder for converted data.
    cleanup: contextlib.ExitStack  # It stops the work in the background, however the run ends.
