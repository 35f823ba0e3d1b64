import json

import keras
import numpy as np
import pytest
import safetensors

from dldp_tf import InputError
from dldp_tf.models.backbones import build_baseline
from dldp_tf.models.network import Network
from dldp_tf.models.quick_layers import Depthwise5x5, FusedBatchNorm
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.models.weights import load_model, rebuild, save_model

PIXELS = np.random.default_rng(0).uniform(0, 255, (3, 32, 16, 3))


@pytest.fixture
def network():
    return Network.from_baseline(build_baseline(NetworkSettings(backbone="small", height=32, width=16, dimensions=8)))


def test_a_network_survives_saving(network, tmp_path):
    network.save(tmp_path)
    outputs = Network.load(tmp_path).assemble()(PIXELS)
    np.testing.assert_allclose(outputs["embeddings"], network.assemble()(PIXELS)["embeddings"], atol=5e-3)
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


def test_layers_are_quick_in_training_and_plain_on_disk(tmp_path):
    unsuited = [keras.layers.DepthwiseConv2D(5, 2, "same"), keras.layers.BatchNormalization(scale=False)]
    model = keras.Sequential([keras.Input((32, 16, 3)), Depthwise5x5(5), FusedBatchNorm(), *unsuited])
    save_model(model, tmp_path / "weights")
    with safetensors.safe_open(tmp_path / "weights", "numpy") as stored:
        graph = stored.metadata()["graph"]
    assert "dldp_tf" not in graph
    assert keras.saving.deserialize_keras_object(json.loads(graph)).count_params() == model.count_params()
    loaded = load_model(tmp_path / "weights")
    assert [type(layer) for layer in loaded.layers] == 2 * [type(layer) for layer in unsuited]
    assert [type(layer) for layer in rebuild(loaded).layers] == [type(layer) for layer in model.layers]
    np.testing.assert_allclose(rebuild(loaded)(PIXELS), model(PIXELS), atol=1e-4)
