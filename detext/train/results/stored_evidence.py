"""Finds the evidence of a finished run, for `detext report`."""

from detext import storage
from detext.errors import DetextError
from detext.report.evidence import Evidence
from detext.runtime import using_tensorflow
from detext.train.run_directory.directory import EVIDENCE, METRICS, RunDirectory


def evidence_of(folder: str) -> Evidence:
    """Returns the evidence that the run stored. Only a run that made no report needs TensorFlow."""
    run = RunDirectory(folder).as_finished()
    if not storage.is_file(run.join(METRICS)):
        raise DetextError(
            f"{folder} holds no finished run. Name an out_dir, or finish it with --resume_training."
        )
    if storage.is_file(run.join(EVIDENCE)):
        return Evidence.from_bytes(storage.read_bytes(run.join(EVIDENCE)), run.join(EVIDENCE))
    with using_tensorflow():
        from detext.train.results.reporting import measure_evidence

        return measure_evidence(run)
