"""A DLDP model in Keras: one trunk, a selector and K experts."""

import dataclasses
import os
from pathlib import Path
from typing import Self

import keras
from keras import layers, ops

from dldp_tf.models.backbones import split_baseline, stages_of
from dldp_tf.models.layers import chain
from dldp_tf.models.weights import load_model, save_model
from dldp_tf.runtime.card import find_model

WEIGHTS_FILE = "network.safetensors"


@dataclasses.dataclass(frozen=True)
class Network:
    trunk: keras.Model  # RGB pixels in 0..255 [N, H, W, 3] to what the selector and the experts share
    selector: keras.Model  # to domain logits [N, K]
    experts: tuple[keras.Model, ...]  # each to embeddings [N, D] of any length

    @classmethod
    def from_baseline(cls, baseline: keras.Model) -> Self:
        """A baseline as a model with one domain."""
        trunk, head = split_baseline(baseline, -1)
        selector = chain([layers.Dense(1, kernel_initializer="zeros")], trunk.output_shape[1:], "selector")
        return cls(trunk, selector, (head,))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Reads the Keras weights of a model folder, or of a bundled model by its name."""
        place = Path(folder).expanduser()
        model = load_model((place if (place / WEIGHTS_FILE).exists() else find_model(folder)) / WEIGHTS_FILE)
        count = model.output["embeddings"].shape[1]
        experts = tuple(model.get_layer(f"expert_{index}") for index in range(count))
        return cls(model.get_layer("trunk"), model.get_layer("selector"), experts)

    def as_baseline(self, expert: int) -> keras.Model:
        """The trunk and one expert as one chain of stages, on these same weights."""
        shared = [stage for stage in stages_of(self.trunk) if isinstance(stage, keras.Model)]
        return chain([*shared, *stages_of(self.experts[expert])], self.trunk.input_shape[1:], "baseline")

    def save(self, folder: Path) -> None:
        save_model(self.assemble(), folder / WEIGHTS_FILE, compact=True)

    def assemble(self) -> keras.Model:
        """Pixels to `domain_probabilities` [N, K] and unit-length `embeddings` [N, K, D], on these same weights."""
        self.trunk.name, self.selector.name = "trunk", "selector"
        for index, expert in enumerate(self.experts):
            expert.name = f"expert_{index}"
        pixels = keras.Input(self.trunk.input_shape[1:], name="pixels")
        shared = self.trunk(pixels)
        logits = self.selector(shared)
        embeddings = ops.stack([expert(shared) for expert in self.experts], axis=1)
        outputs = {
            # Written out, because Keras warns of a softmax over a baseline's one domain.
            "domain_probabilities": ops.exp(logits - ops.logsumexp(logits, axis=1, keepdims=True)),
            "embeddings": layers.UnitNormalization()(embeddings),
        }
        return keras.Model(pixels, outputs, name="dldp")
