"""Some layers of a BERT as an ONNX Runtime session, in 32 or 8 bits.

Only attention sees padding: the other steps get a batch's tokens end to end, as `hidden`. `padded`
holds each row's places there, `packed` leads back, and `lengths` counts each row's tokens.
"""

import ctypes
import os
from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import numpy as np
import onnxruntime
from joblib import cpu_count

from raysst.core.arrays import Array, State
from raysst.predict import protos

_LEVELS = 63  # of a weight. With more, a CPU without VNNI would overflow a sum of two products
_MICROSOFT = "com.microsoft"
_MOST_THREADS = 16
_SESSIONS: WeakSet[Any] = WeakSet()


class Graph:
    def __init__(self, weights: State, config: Mapping[str, Any], fast: bool) -> None:
        self._weights, self._config, self._fast = weights, config, fast
        self._nodes: list[bytes] = []
        self._constants: State = {}

    def session(self, layers: range) -> Any:
        hidden = "hidden"
        if layers.start == 0:
            hidden = self._normalized("embeddings", hidden)
        for layer in layers:
            hidden = self._layer(f"encoder.layer.{layer}", hidden)
        kinds = {"hidden": "float32", "lengths": "int32", "padded": "int64", "packed": "int64"}
        model = protos.model(self._nodes, kinds, hidden, self._constants, {"": 17, _MICROSOFT: 1})
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = _threads(), 3
        # The stages take turns, so one's idle threads must not spin on the next one's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(v) for v in self._constants.values()]
        options.add_external_initializers(list(self._constants), values)
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(model, options, providers)
        session.weights = values  # it may refer to them
        _SESSIONS.add(session)
        return session

    def _layer(self, name: str, hidden: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        padded = [self._node("Gather", part, "padded") for part in self._linear(parts, hidden)]
        heads = {"num_heads": self._config["num_attention_heads"]}
        attended = self._node(f"{_MICROSOFT}.MultiHeadAttention", *padded, "", "lengths", **heads)
        attended = self._node("Gather", self._node("Flatten", attended, axis=2), "packed")
        hidden = self._added(f"{name}.attention.output", attended, hidden)
        [wide] = self._linear([f"{name}.intermediate.dense"], hidden)
        return self._added(f"{name}.output", self._node(f"{_MICROSOFT}.Gelu", wide), hidden)

    def _added(self, name: str, inputs: str, residual: str) -> str:
        [outputs] = self._linear([f"{name}.dense"], inputs)
        return self._normalized(name, self._node("Add", outputs, residual))

    def _normalized(self, name: str, inputs: str) -> str:
        scale, bias = (self._weights[f"{name}.LayerNorm.{key}"] for key in ("weight", "bias"))
        epsilon = float(self._config["layer_norm_eps"])
        return self._node("LayerNormalization", inputs, scale, bias, epsilon=epsilon)

    def _linear(self, names: list[str], inputs: str) -> list[str]:
        """The outputs of layers that have the same inputs."""
        layers = [[self._weights[f"{name}.{key}"] for key in ("weight", "bias")] for name in names]
        if not self._fast:
            return [self._node("Gemm", inputs, *layer, transB=1) for layer in layers]
        # Each token is rounded on a scale of its own, and so is each output's row of weights.
        largest = self._node("ReduceMax", self._node("Abs", inputs), axes=[1], keepdims=1)
        step = self._node("Add", self._node("Mul", largest, _one(1 / 127)), _one(1e-12))
        zero = np.array(128, np.uint8)
        rounded = self._node("QuantizeLinear", self._node("Div", inputs, step), _one(1), zero)
        outputs = []
        for weight, bias in layers:
            steps = np.abs(weight).max(1).clip(1e-12) / _LEVELS
            whole = np.ascontiguousarray(np.rint(weight / steps[:, None]).astype(np.int8).T)
            product = self._node(
                f"{_MICROSOFT}.MatMulIntegerToFloat", rounded, whole, _one(1), steps, zero
            )
            outputs.append(self._node("Add", self._node("Mul", product, step), bias))
        return outputs

    def _node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Returns its output's name."""
        output = f"node{len(self._nodes)}"
        names = [x if isinstance(x, str) else f"{output}.{at}" for at, x in enumerate(inputs)]
        self._constants |= {
            k: x for k, x in zip(names, inputs, strict=True) if not isinstance(x, str)
        }
        self._nodes.append(protos.node(operator, names, output, attributes))
        return output


def _one(value: float) -> Array:
    return np.array(value, np.float32)


def _threads() -> int:
    """Within a container's CPU quota. Ray tells a worker its share through the variable."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(min(cpu_count(), (share.isdecimal() and int(share)) or _MOST_THREADS))


def _keep_inherited_sessions() -> None:
    """A forked child has none of their threads, and freeing one would wait for those for ever."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))  # a list would be freed at exit


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited_sessions)
