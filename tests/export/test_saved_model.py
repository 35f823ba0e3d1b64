import io
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import dldp_tf
from dldp_tf.data.rendered import render_dataset
from dldp_tf.export.litert import convert_embedder
from dldp_tf.models.layers import chain
from dldp_tf.runtime.interpreters import Interpreters
from dldp_tf.runtime.model import load

CLIENT = """
import pathlib, sys
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
files = [path.read_bytes() for path in sorted(pathlib.Path(sys.argv[2]).iterdir())]
serve = lambda batch: model.signatures["serving_default"](image_bytes=tf.constant(batch))
alone = np.concatenate([serve([file])["embeddings"] for file in files])
pixels = model.signatures["pixels"](images=tf.io.decode_png(files[1])[None])["embeddings"]
together = {name: value.numpy() for name, value in serve(files).items()}
np.savez(sys.argv[3], **together | {"model_id": together["model_id"].astype(str)}, alone=alone, pixels=pixels)
assert "dldp_tf" not in sys.modules
"""


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    crops = render_dataset(tmp_path_factory.mktemp("crops"), people=6, cameras=1, pictures_per_camera=1, seed=5)
    folder = tmp_path_factory.mktemp("formats")
    forms = [("jpg", "RGB", 64), ("png", "RGB", 90), ("bmp", "RGB", 30), ("webp", "RGB", 200)]
    forms += [("png", "RGBA", 64), ("jpg", "L", 48)]
    for number, (path, (suffix, mode, width)) in enumerate(
        zip(sorted(crops.parent.rglob("*.jpg")), forms, strict=True)
    ):
        Image.open(path).convert(mode).resize((width, 2 * width + 5)).save(folder / f"{number}.{suffix}")
    return folder


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_a_bundled_saved_model_stands_alone_and_agrees_with_litert(dldp, name, pictures, tmp_path):
    model = load(name)
    assert dldp("export", model=name, output=tmp_path / "model").status == 0
    arguments = [tmp_path / "model/saved_model/1", pictures, tmp_path / "served.npz"]
    subprocess.run([sys.executable, "-c", CLIENT, *arguments], check=True, capture_output=True, cwd=tmp_path)
    served, ours = np.load(tmp_path / "served.npz"), model.embed_folder(pictures)
    assert (served["embeddings"] * ours.embeddings).sum(axis=-1).min() > 0.99
    np.testing.assert_allclose(served["alone"], served["embeddings"], atol=1e-4)
    np.testing.assert_allclose(served["pixels"][0], served["embeddings"][1], atol=1e-4)
    np.testing.assert_array_equal(served["domain"], served["domain_probabilities"].argmax(axis=1))
    assert served["model_id"].tolist() == [model.model_id] * 6


def test_only_stock_operations(tiny_run):
    saved = saved_model_pb2.SavedModel.FromString((tiny_run / "model/saved_model/1/saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    operations = {node.op for node in nodes}
    assert "DecodeJpeg" in operations
    assert not [name for name in operations if not hasattr(tf.raw_ops, name) or "PyFunc" in name or "Xla" in name]


def test_saved_model_cli_lists_both_signatures(tiny_run):
    command = [Path(sys.executable).with_name("saved_model_cli"), "show", "--tag_set=serve"]
    shown = subprocess.run([*command, f"--dir={tiny_run}/model/saved_model/1"], capture_output=True, text=True).stdout
    assert '"serving_default"' in shown and '"pixels"' in shown


def test_warmup_requests_parse_with_the_official_protos_and_run(tiny_run):
    folder = tiny_run / "model/saved_model/1"
    loaded, seen = tf.saved_model.load(str(folder)), set()
    for record in tf.data.TFRecordDataset(str(folder / "assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(tensor)) for name, tensor in request.inputs.items()}
        outputs = loaded.signatures[request.model_spec.signature_name](**inputs)
        seen.add((request.model_spec.name, request.model_spec.signature_name, len(outputs["domain"])))
    assert seen == {("dldp", signature, size) for signature in ("serving_default", "pixels") for size in (1, 8)}


def test_another_model_replaces_a_folders_only_under_a_new_version(tiny_run, dldp, tmp_path):
    served = shutil.copytree(tiny_run / "baseline_model", tmp_path / "served")
    assert "--version=2" in dldp("export", model=tiny_run / "model", output=served).err
    assert dldp_tf.load(served).card.experts == 1
    assert dldp("export", model=tiny_run / "model", output=served, version=2).status == 0
    assert sorted(path.name for path in (served / "saved_model").iterdir()) == ["1", "2"]
    picture = io.BytesIO()
    Image.new("RGB", (8, 16)).save(picture, "png")
    newest = tf.saved_model.load(str(served / "saved_model/2"))
    answer = newest.signatures["serving_default"](image_bytes=tf.constant([picture.getvalue()]))
    assert answer["model_id"][0].numpy().decode() == dldp_tf.load(served).model_id
    assert dldp_tf.load(served).card.experts == 2


def test_a_folder_of_other_files_is_not_written_to(dldp, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "other files" in dldp("export", output=tmp_path).err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_small_kernels_compute_in_float_and_large_ones_in_int8(tmp_path):
    keras.utils.set_random_seed(0)
    stages = [keras.layers.Conv2D(40, 3), keras.layers.DepthwiseConv2D(7), keras.layers.Conv2D(80, 3)]
    network = chain(stages, (12, 12, 3), "network")
    network.set_weights(
        [weights * np.geomspace(1, 9, weights.size).reshape(weights.shape) for weights in network.get_weights()]
    )
    (file := tmp_path / "model.tflite").write_bytes(convert_embedder(network))
    tensors = Interpreter(str(file)).get_tensor_details()
    assert [list(tensor["shape"]) for tensor in tensors if tensor["dtype"] == np.int8] == [[80, 3, 3, 40]]
    pixels = np.random.default_rng(0).normal(size=(1, 12, 12, 3)).astype(np.float32)
    (found,), expected = Interpreters(file)(pixels).values(), np.asarray(network(pixels))
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
