"""Runs a LiteRT file on inputs of any size."""

import numpy as np

from dldp_tf.runtime.interpreters import Interpreters


class AnySizeInterpreters(Interpreters):
    def __call__(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        with self._borrow() as interpreter:
            # Both calls return at once while the size stays the same.
            interpreter.resize_tensor_input(self._input, inputs.shape)
            interpreter.allocate_tensors()
            interpreter.set_tensor(self._input, inputs)
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in self._outputs.items()}
