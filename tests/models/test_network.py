import keras
import numpy as np
import pytest

from dldp_tf import InputError
from dldp_tf.models.backbones import build_baseline
from dldp_tf.models.network import Network
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.models.weights import load_model, save_model

PIXELS = np.random.default_rng(0).uniform(0, 255, (3, 32, 16, 3))


@pytest.fixture
def network():
    return Network.from_baseline(build_baseline(NetworkSettings(backbone="small", height=32, width=16, dimensions=8)))


def test_projections_stack_and_survive_saving(network, tmp_path):
    random = np.random.default_rng(1)
    expected = np.asarray(network.assemble()(PIXELS)["embeddings"])
    for _ in range(2):
        matrices, offsets = random.normal(size=(1, 8, 8)), random.normal(size=(1, 8))
        network.projected(matrices, offsets).save(tmp_path)
        network = Network.load(tmp_path)
        expected = expected @ matrices[0] + offsets
        expected /= np.linalg.norm(expected, axis=-1, keepdims=True)
    outputs = network.assemble()(PIXELS)
    np.testing.assert_allclose(outputs["embeddings"], expected, atol=5e-3)
    np.testing.assert_allclose(outputs["domain_probabilities"], np.ones((3, 1)))


def test_a_graph_that_carries_code_is_refused(tmp_path):
    inputs = keras.Input((2,))
    save_model(keras.Model(inputs, keras.layers.Lambda(lambda x: x * 2)(inputs)), tmp_path / "weights")
    with pytest.raises(InputError, match="Lambda"):
        load_model(tmp_path / "weights")


def test_a_truncated_file_is_named(network, tmp_path):
    network.save(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=file.name):
        Network.load(tmp_path)
