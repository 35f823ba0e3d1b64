import numpy as np
import onnxruntime
import pytest
from PIL import Image

from dldp_tf.data.rendered import render_dataset
from dldp_tf.runtime.embeddings import unit_length


def as_osnet_takes_it(path):
    pixels = np.asarray(Image.open(path).convert("RGB").resize((128, 256), Image.Resampling.BILINEAR)) / 255
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1).astype(np.float32)


def test_the_file_takes_osnets_place_and_agrees_with_the_product(dldp, model, tmp_path):
    render_dataset(tmp_path / "people", people=4, cameras=2, pictures_per_camera=1, seed=3)
    paths = sorted((tmp_path / "people").rglob("*.jpg"))
    assert dldp("export", format="onnx", output=tmp_path / "reid.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "reid.onnx")
    assert [(value.name, value.shape) for value in session.get_inputs()] == [("images", ["batch", 3, 256, 128])]
    images = np.stack([as_osnet_takes_it(path) for path in paths])
    (vectors,), (alone,) = (session.run(None, {"images": batch}) for batch in (images, images[:1]))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(alone[0], vectors[0], atol=1e-4)
    assert (vectors * unit_length(model.embed(paths).embeddings.mean(axis=1))).sum(axis=1).mean() > 0.99


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"format": "onnx", "output": "yolo.onnx"}, "is not an ONNX model that dldp wrote"),
        ({"format": "onnx", "output": "new.onnx", "version": 2}, "--version does not apply"),
        ({"format": "onnx", "output": "served"}, "ends in .onnx"),
        ({"output": "new.onnx"}, "add --format=onnx"),
    ],
)
def test_a_slip_is_refused_and_replaces_nothing(dldp, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "yolo.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    assert message in dldp("export", **flags).err
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [11]
