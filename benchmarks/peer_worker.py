"""Times torchreid inside the peers' own environment, for peers.py. Answers each job's name with a line of JSON.

Arguments: a folder of crops, and an .npz with the embeddings and labels of a test split. Weights are random.
"""

import contextlib
import functools
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch
import torchreid
from PIL import Image

CORES = len(os.sched_getaffinity(0))
BATCH = 32
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


Timer = Callable[[], float]


def rate(work: Callable[[list], object], items: list) -> float:
    work(items[:BATCH])
    started = time.perf_counter()
    work(items)
    return len(items) / (time.perf_counter() - started)


def in_torchreid(name: str, files: list[str]) -> Timer:
    extractor = torchreid.utils.FeatureExtractor(name, device="cpu", verbose=False)
    return lambda: rate(lambda some: [extractor(some[at : at + BATCH]) for at in range(0, len(some), BATCH)], files)


def on_every_core(forward: Callable[[np.ndarray], object], files: list[str]) -> float:
    """Each core decodes 16 pictures and then embeds them one by one, as dldp does it."""

    def read(file: str) -> np.ndarray:
        pixels = np.asarray(Image.open(file).convert("RGB").resize((128, 256), Image.Resampling.BILINEAR), np.float32)
        return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])

    def embed(task: list[str]) -> list:
        return [forward(pixels) for pixels in list(map(read, task))]

    with ThreadPoolExecutor(CORES) as workers:
        return rate(
            lambda some: list(workers.map(embed, [some[at : at + 16] for at in range(0, len(some), 16)])), files
        )


def exported(files: list[str]) -> dict[str, Timer]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/osnet.onnx"
        network = torchreid.models.build_model("osnet_x0_25", 1, pretrained=False).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, 256, 128),), path, input_names=["pixels"], dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        compiled = openvino.Core().compile_model(path, "CPU", {"NUM_STREAMS": CORES})
    request_of = functools.cache(lambda thread: compiled.create_infer_request())
    return {
        "OSNet x0.25, ONNX Runtime": lambda: on_every_core(lambda x: session.run(None, {"pixels": x}), files),
        "OSNet x0.25, OpenVINO": lambda: on_every_core(lambda x: request_of(threading.get_ident()).infer([x]), files),
    }


def training(height: int, width: int) -> float:
    """On pictures of our size, already decoded and not augmented, which favours the peer."""
    network = torchreid.models.build_model("osnet_x0_25", 3756, pretrained=False).train()
    optimizer = torch.optim.Adam(network.parameters())

    def steps(rows: list) -> None:
        for _ in range(len(rows) // BATCH):
            optimizer.zero_grad()
            logits = network(torch.rand(BATCH, 3, height, width))
            torch.nn.functional.cross_entropy(logits, torch.arange(BATCH)).backward()
            optimizer.step()

    return rate(steps, [0] * 8 * BATCH)


def scoring(file: str) -> float | None:
    """Only with the compiled scorer, which torchreid's package on PyPI lacks; its Python one is no fair peer."""
    if not torchreid.metrics.rank.IS_CYTHON_AVAI:
        return None
    with np.load(file) as stored:
        queries, gallery = (torch.from_numpy(stored[side]) for side in ("queries", "gallery"))
        labels = [stored[name] for name in ("query_people", "gallery_people", "query_cameras", "gallery_cameras")]
    started = time.perf_counter()
    distances = torchreid.metrics.compute_distance_matrix(queries, gallery, "cosine").numpy()
    torchreid.metrics.evaluate_rank(distances, *labels)
    return time.perf_counter() - started


def main(folder: str, embeddings: str) -> None:
    torch.set_num_threads(CORES)
    # torchreid would download ImageNet's weights, which timing does not need.
    for module in (torchreid.models.osnet, torchreid.models.osnet_ain):
        module.init_pretrained_weights = lambda *arguments, **options: None
    files = sorted(map(str, Path(folder).iterdir()))
    replies = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        embedders = {
            "OSNet-AIN x1.0, torchreid": in_torchreid("osnet_ain_x1_0", files[: 4 * BATCH]),
            "OSNet x0.25, torchreid": in_torchreid("osnet_x0_25", files[: 32 * BATCH]),
            **exported(files),
        }
        jobs = {
            "embedding": lambda: {name: timer() for name, timer in embedders.items()},
            "training": lambda: training(128, 48),
            "scoring": lambda: scoring(embeddings),
        }
        for job in sys.stdin:
            print(json.dumps(jobs[job.strip()]()), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
