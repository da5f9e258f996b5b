"""`python -m detext.cli.sidecar TRAINING FLAGS`: TensorBoard for a run on any store, on the port TB_PORT.

TensorBoard reads neither HDFS nor, without a plugin, S3. So it is shown a local mirror of the summaries.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from detext import storage
from detext.args import DetextArg
from detext.cluster.interrupts import Interrupts
from detext.errors import DetextError, Interrupted


def mirror(source: str, folder: Path) -> None:
    """Appends what is new in the summaries under `source` to their copies in `folder`.

    Summaries only grow, and TensorBoard follows a file that is appended to.
    """
    for file in storage.walk(source):
        copy = folder / file.path.removeprefix(source).lstrip("/")
        have = copy.stat().st_size if copy.exists() else 0
        if file.name.endswith(".detext") and file.size > have and folder in copy.resolve().parents:
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("ab") as stream:
                stream.write(storage.read_bytes(file.path)[have:])


def main() -> None:
    """Runs TensorBoard, and keeps its mirror of the summaries up to date until it ends."""
    source = storage.join(storage.admit(DetextArg.__from_argv__(sys.argv[1:]).out_dir), "summaries")
    # YARN names the node in NM_HOST.
    host = os.environ.get("TB_HOST") or os.environ.get("NM_HOST") or socket.getfqdn()
    port = os.environ.get("TB_PORT", "6006")
    with storage.scratch_folder() as folder:
        argv = [sys.executable, "-m", "tensorboard.main", "--logdir", folder, "--host", host, "--port", port]
        # The fast loader is a program of its own, which not every way of unzipping leaves executable.
        with subprocess.Popen([*argv, "--load_fast", "false"]) as server:
            try:
                while server.poll() is None:
                    with contextlib.suppress(DetextError):  # The chief may be clearing the folder.
                        mirror(source, Path(folder).resolve())
                    time.sleep(5 * storage.seconds_between_polls(source))
            finally:
                server.terminate()
    sys.exit(server.returncode)


if __name__ == "__main__":
    try:
        with Interrupts().handled():
            main()
    except Interrupted as interruption:
        sys.exit(interruption.exit_status)
