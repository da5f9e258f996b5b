"""What every key starts from: the options, and the models of each side, which are made on first use."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import (
    DETEXT,
    ROOT,
    measure_or_exit,
    peer_python,
    public_data,
    release_detext,
    splits,
    train,
)
from benchmarks.quality import CROSS

PEERS = ROOT / "benchmarks/peers"
SHOP = ROOT / "data_samples/shop"


@dataclass(frozen=True)
class Bench:
    """`kept` may outlive the benchmark. Our ONNX exports go to `scratch`, so that they are never stale."""

    scratch: Path
    kept: Path
    rounds: int
    minutes: float
    products: int
    is_quick: bool

    def count(self, usual: int) -> int:
        """Returns how much of some work to do."""
        return -(-usual // 10) if self.is_quick else usual

    def trained(self, name: str, *, of_release: bool = False) -> Path:
        """Returns the run of "cross", "movies" or "shop", which holds its TensorFlow export."""
        folder = self.kept / (f"release-{name}" if of_release else name)
        if not (folder / "metrics.json").exists():
            train([*_training_flags(name), "--noreport"], (*_program(of_release), "train"), folder)
        return folder

    def onnx(self, name: str, *, int8: bool = False, of_release: bool = False) -> Path:
        """Returns the ONNX export of that run."""
        run = self.trained(name, of_release=of_release)
        folder = (self.kept if of_release else self.scratch) / f"{run.name}-{'int8' if int8 else 'float32'}"
        if not folder.exists():
            flags = [f"--model_dir={run}", f"--output_dir={folder}", "--format=onnx"]
            self.run(*_program(of_release), "export", *flags, *["--quantize=int8"] * int8)
        return folder

    def stock_cross_encoder(self) -> Path:
        """Returns the folder that benchmarks/peers/export_onnx.py writes."""
        folder = self.kept / "stock"
        if not (folder / "for_infinity.onnx").exists():
            self.run(peer_python("infinity"), PEERS / "export_onnx.py", folder)
        return folder

    def run(self, *argv: str | Path) -> None:
        """Runs a command outside the checkout, and ends the benchmark if it fails."""
        measure_or_exit(list(map(str, argv)), str(self.scratch))


def _program(of_release: bool) -> tuple[str, ...]:
    return release_detext() if of_release else DETEXT


def _training_flags(name: str) -> list[str]:
    if name == "cross":
        return [*splits(public_data("wikiqa"), ".jsonl")[:2], *CROSS.split(), "--num_train_steps=0"]
    if name == "shop":
        return [*splits(SHOP, ".tsv")[:2], f"--corpus_file={SHOP / 'catalogue.jsonl'}"]
    folder = public_data("movies")
    return [*splits(folder, ".tsv.gz")[:2], f"--corpus_file={folder / 'corpus.jsonl.gz'}"]
