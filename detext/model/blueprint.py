"""Everything but the weights that it takes to build a model again. It is stored as plain JSON."""

import dataclasses

from detext.args import DetextArg
from detext.data.dense_scale import DenseScale
from detext.data.featurizer import Featurizer, Vocabularies
from detext.data.schema import Schema
from detext.model.bert import BertShape


@dataclasses.dataclass
class Blueprint:
    args: DetextArg  # Resolved: no default is left to choose.
    class_names: list[str]
    vocabularies: Vocabularies
    dense_scale: DenseScale | None
    bert: BertShape | None
    positions: list[int] | None = None  # The first and the last position whose bias is learned.
    propensities: list[float] | None = None  # From propensity_file, by position from 0.

    @property
    def schema(self) -> Schema:
        return Schema.of(self.args, self.class_names)

    def featurizer(self) -> Featurizer:
        return Featurizer(self.args, self.schema, self.vocabularies)
