"""The transformer encoder of every pretrained family, on packed tokens. Only attention sees padding.

In the shapes, n texts have T tokens in all, and D is the width of a token's vector.
"""

import dataclasses
from functools import partial
from typing import Any

import tensorflow as tf

from detext.model.encoders import positions
from detext.model.encoders.attention import AttentionLayout
from detext.model.encoders.block import Block
from detext.model.encoders.encoder import Encoded, Encoder, EncoderConfig
from detext.model.encoders.pooling import Stages, pooled
from detext.model.encoders.precision import compute_type
from detext.model.encoders.transformer_layers import INITIAL_DEVIATION, LayerNorm, dense
from detext.model.layers import Dropout, Rng, Table, normal
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import owners
from detext.spec.transformer import RANKING_HEAD, RELATIVE_BUCKETS

# With `skips_settled_texts`, a text is left out of the backward pass below this share of the mean gradient.
_NEGLIGIBLE = 0.3


class Bert(Encoder):
    """A transformer encoder: embeddings, blocks, pooling and the stages after that."""

    def __init__(self, config: EncoderConfig, rng: Rng) -> None:
        super().__init__()
        assert config.transformer
        spec, compute = config.transformer, compute_type(config.setting.precision)
        if not config.args.use_bert_dropout:
            spec = dataclasses.replace(spec, hidden_dropout=0.0, attention_dropout=0.0)

        def table(rows: int, width: int = spec.width, parts: int = 1) -> Table:
            return Table(normal(rng, (rows, width), INITIAL_DEVIATION), parts)

        self._spec, norm = spec, partial(LayerNorm, spec.width, spec.epsilon, spec.has_norm_bias)
        self.width, self._skips_settled_texts = spec.widths[-1], config.setting.skips_settled_texts
        self.words = table(spec.tokens, parts=config.setting.table_parts)
        self.positions = None if spec.rotary_bases else table(spec.positions)
        self.sides = table(spec.sides) if spec.sides else None
        self.distances = table(RELATIVE_BUCKETS, spec.heads) if spec.has_relative_bias else None
        self.norm, self.final_norm = norm(), norm() if spec.norms_first else None
        self.blocks: list[Any] = [Block(spec, not index, compute, rng) for index in range(spec.layers)]
        self.stages = Stages(spec, rng)
        self.ranking_head = dense(rng, self.width, 1) if spec.has_ranking_head else None

    def named_weights(self) -> dict[str, Any]:
        return {
            "words": self.words,
            "positions": self.positions,
            "sides": self.sides,
            "distances": self.distances,
            "norm": self.norm,
            "blocks": self.blocks,
            "final_norm": self.final_norm,
            **self.stages.named_weights(),
            RANKING_HEAD: self.ranking_head,
        }

    def call(self, fields: list[Packed], *, first: int = 0, dropout: Dropout) -> list[Encoded]:
        """Encodes each field's token ids as pooled vectors [n, D] and the last layer's token vectors."""
        texts = Packed.concat(fields)
        columns = first + owners(tf.stack([field.nrows for field in fields]))
        return self.encode(texts, tf.zeros_like(texts.values), dropout, columns).split_like(fields)

    def encode(
        self, texts: Packed, sides: tf.Tensor, dropout: Dropout, columns: tf.Tensor | None = None
    ) -> Encoded:
        """Encodes one batch of texts. `sides` [T] is each token's type, and `columns` [n] each text's."""
        embedded = texts.with_values(self._embed(texts, sides, dropout))
        columns = tf.zeros_like(texts.lengths) if columns is None else columns
        read = self._read_twice if self._skips_settled_texts and dropout.is_training else self._read
        vectors, tokens = read(embedded, columns, dropout)
        return Encoded(self.stages(vectors, dropout=dropout), tokens)

    def _read(self, embedded: Packed, columns: tf.Tensor, dropout: Dropout) -> Encoded:
        """Runs the blocks on the embedded tokens, and pools their last states."""
        spec, states = self._spec, embedded.values
        *lower, top = self._blocks_for(embedded, dropout)
        for block in lower:
            states = block(states, first_only=False)

        def last_states(first_only: bool) -> tf.Tensor:
            found = top(states, first_only=first_only)
            return self.final_norm(found, is_training=dropout.is_training) if self.final_norm else found

        # Where nothing reads the token vectors, the graph drops their computation.
        tokens = embedded.with_values(last_states(False))
        if spec.pooling == ["cls"] and not spec.unpooled:
            return Encoded(last_states(True), tokens)
        skipped = tf.minimum(tf.gather(spec.unpooled, columns), tokens.lengths - 1) if spec.unpooled else None
        return Encoded(tf.concat([pooled(mode, tokens, skipped) for mode in spec.pooling], 1), tokens)

    def _read_twice(self, embedded: Packed, columns: tf.Tensor, dropout: Dropout) -> Encoded:
        """Returns the vectors of `_read`, with a gradient that leaves out the texts that add little to it.

        A pretrained ranker has put most negatives far down already. So all texts are read without keeping
        any activations, and only those that the loss would move are read again, to take their gradient.
        The token vectors are just the embeddings.
        """

        @tf.custom_gradient
        def read(states: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor, variables: list[tf.Variable]) -> tuple[tf.Tensor, Any]:
                sizes = tf.norm(upstream := tf.convert_to_tensor(upstream), axis=1)
                is_settled = sizes < _NEGLIGIBLE * tf.reduce_mean(sizes)
                texts = tf.where(~is_settled)[:, 0]
                tokens = Packed.counting(
                    tf.gather(embedded.splits, texts), tf.gather(embedded.lengths, texts)
                )
                with tf.GradientTape() as tape:
                    tape.watch(states)
                    kept = tokens.with_values(tf.gather(states, tokens.values))
                    again = self._read(kept, tf.gather(columns, texts), dropout).vectors
                to_states, to_weights = tape.gradient(again, (states, variables), tf.gather(upstream, texts))
                return tf.convert_to_tensor(to_states), to_weights

            return self._read(embedded.with_values(states), columns, Dropout()).vectors, gradient

        return Encoded(read(embedded.values), embedded)

    def _embed(self, texts: Packed, sides: tf.Tensor, dropout: Dropout) -> tf.Tensor:
        spec, states = self._spec, self.words(texts.values)
        if self.positions is not None:
            states += self.positions(positions.position_rows(texts, spec.padding_id))
        if self.sides is not None:
            states += self.sides(tf.minimum(sides, spec.sides - 1))
        return dropout(self.norm(states, is_training=dropout.is_training), spec.hidden_dropout)

    def _blocks_for(self, texts: Packed, dropout: Dropout) -> list[partial[tf.Tensor]]:
        """Returns each block with what it needs to know of these texts. Blocks that are alike share it."""
        spec, grid = self._spec, AttentionLayout(texts, self._spec.heads)
        if self.distances is not None:
            grid = grid.with_bias(partial(positions.relative_bias, self.distances))
        windows, bases = spec.windows or [0] * spec.layers, spec.rotary_bases or [0] * spec.layers
        grids = {size: grid.with_bias(partial(positions.window_bias, size)) for size in {*windows} - {0}}
        rotations = {base: positions.Rotation(texts.positions, base, spec) for base in {*bases} - {0}}
        return [
            partial(block, grid=grids.get(size, grid), rotation=rotations.get(base), dropout=dropout)
            for block, size, base in zip(self.blocks, windows, bases, strict=True)
        ]
