"""TensorFlow Serving's REST protocol: status, metadata and predict."""

import asyncio
from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from dldp_tf.errors import InputError
from dldp_tf.serving import uploads
from dldp_tf.serving.batching import Batcher
from dldp_tf.serving.deployment import Deployment, Served
from dldp_tf.serving.settings import ServerSettings

MODEL_NAME = "dldp"
_DEFAULT_SIGNATURE = "serving_default"
_SIGNATURES = {
    _DEFAULT_SIGNATURE: ("image_bytes", "DT_STRING", [-1]),
    "pixels": ("images", "DT_UINT8", [-1, -1, -1, 3]),
}
_SMALL_BODY = 64 * 1024  # parsed sooner than a thread would start on it
_PREDICT_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {
                "type": "object",
                "properties": {
                    "signature_name": {"enum": list(_SIGNATURES), "default": _DEFAULT_SIGNATURE},
                    "instances": {"type": "array", "items": {}, "description": "Row form: one picture an item."},
                    "inputs": {"description": "Column form: the input tensor, or an object with its name."},
                },
                "oneOf": [{"required": ["instances"]}, {"required": ["inputs"]}],
            },
            "example": {"instances": [{"b64": "/9j/4AAQ..."}]},
        }
    },
}


def protocol_routes(deployment: Deployment, batcher: Batcher, limits: ServerSettings) -> APIRouter:
    async def predict(request: Request) -> Response:
        """Embeds crops. The reply has the request's form: `predictions` for `instances`, `outputs` for `inputs`."""
        served = _servable(deployment, request)
        body = await request.body()
        small = len(body) <= _SMALL_BODY
        pictures, by_row = _parse(body, limits) if small else await asyncio.to_thread(_parse, body, limits)
        embedded = await batcher.embed(served.model, pictures)
        outputs: dict[str, Any] = {
            "domain": embedded.domain,
            "domain_probabilities": embedded.domain_probabilities,
            "embeddings": embedded.embeddings,
            "model_id": [embedded.model_id] * len(embedded),
        }
        reply: dict[str, Any] = {"outputs": outputs}
        if by_row:
            reply = {
                "predictions": [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
            }
        return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")

    async def classify_or_regress(request: Request) -> None:
        _servable(deployment, request)
        raise InputError("This model has only predict signatures.")

    async def metadata(request: Request) -> dict:
        """The model's signatures."""
        served = _servable(deployment, request)
        experts, dimensions = served.model.card.experts, served.model.card.dimensions
        outputs = {
            "domain": _tensor("domain", "DT_INT64", [-1]),
            "domain_probabilities": _tensor("domain_probabilities", "DT_FLOAT", [-1, experts]),
            "embeddings": _tensor("embeddings", "DT_FLOAT", [-1, experts, dimensions]),
            "model_id": _tensor("model_id", "DT_STRING", [-1]),
        }
        signatures = {
            name: {"inputs": {spec[0]: _tensor(*spec)}, "outputs": outputs, "method_name": "tensorflow/serving/predict"}
            for name, spec in _SIGNATURES.items()
        }
        return {
            "model_spec": {"name": MODEL_NAME, "signature_name": "", "version": str(served.version)},
            "metadata": {"signature_def": {"signature_def": signatures}},
        }

    async def status(request: Request) -> dict:
        """The version in use."""
        version = str(_servable(deployment, request).version)
        healthy = {"error_code": "OK", "error_message": ""}
        return {"model_version_status": [{"version": version, "state": "AVAILABLE", "status": healthy}]}

    router = APIRouter(prefix="/v1/models/{name}", tags=["TensorFlow Serving"])
    for selector, names in {"": [], "/versions/{version}": ["version"], "/labels/{label}": ["label"]}.items():
        parameters = [
            {"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in ["name", *names]
        ]
        described = {"parameters": parameters}
        router.post(f"{selector}:predict", openapi_extra={**described, "requestBody": _PREDICT_BODY})(predict)
        router.get(f"{selector}/metadata", openapi_extra=described)(metadata)
        router.get(selector, openapi_extra=described)(status)
        for method in ("classify", "regress"):
            router.post(f"{selector}:{method}", include_in_schema=False)(classify_or_regress)
    return router


def _servable(deployment: Deployment, request: Request) -> Served:
    served = deployment.current
    name, version, label = map(request.path_params.get, ("name", "version", "label"))
    if name != MODEL_NAME or version not in (None, str(served.version)):
        wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
        raise HTTPException(404, f"Servable not found for request: {wanted}")
    if label is not None:
        raise InputError(f"Unrecognized servable version label: {label}")
    return served


def _tensor(name: str, dtype: str, shape: list[int]) -> dict:
    dimensions = [{"size": str(size), "name": ""} for size in shape]
    return {"dtype": dtype, "name": f"{name}:0", "tensor_shape": {"dim": dimensions, "unknown_rank": False}}


def _parse(body: bytes, limits: ServerSettings) -> tuple[list, bool]:
    """A request's pictures, and whether it is in row form."""
    if b'"pixels"' not in body:  # That signature sends a value for each byte of a picture.
        uploads.check_values(body, limits)
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError("Expected a JSON object with exactly one of 'instances' and 'inputs'.")
    signature = request.get("signature_name") or _DEFAULT_SIGNATURE
    if not isinstance(signature, str) or signature not in _SIGNATURES:
        raise InputError(f'Serving signature name: "{signature!s:.100}" not found in signature def')
    name = _SIGNATURES[signature][0]
    by_row = "instances" in request
    rows = request["instances"] if by_row else _without_name(request["inputs"], name)
    if not isinstance(rows, list) or not rows:
        raise InputError(f"Expected {name} as a list with one item for each picture, and at least one.")
    uploads.check_count(len(rows), limits)
    if by_row:
        rows = [_without_name(row, name) for row in rows]
    pictures: list = list(map(_encoded, rows)) if signature == _DEFAULT_SIGNATURE else list(_pixels(rows))
    uploads.check_pixels(pictures, limits)
    return pictures, by_row


def _without_name(value: Any, name: str) -> Any:
    if not isinstance(value, dict) or "b64" in value:
        return value
    if list(value) != [name]:
        raise InputError(f'This signature has one input, "{name}"; the request names {list(value)!s:.100}.')
    return value[name]


def _encoded(value: Any) -> bytes:
    if not isinstance(value, dict) or list(value) != ["b64"]:
        raise InputError('Expected each picture as {"b64": "..."}, holding the bytes of its file.')
    return uploads.from_base64(value["b64"])


def _pixels(rows: list) -> np.ndarray:
    expected = InputError("Expected images as whole numbers from 0 to 255, in the shape [N, height, width, 3].")
    try:
        # Objects, because NumPy would otherwise widen every value to the longest string among them.
        values = np.array(rows, dtype=object)
        if values.ndim != 4 or values.shape[3] != 3 or set(map(type, values.flat)) != {int}:
            raise expected
        return values.astype(np.uint8)
    except (ValueError, OverflowError):
        raise expected from None
