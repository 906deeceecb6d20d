import numpy as np
import onnx
from onnx import TensorProto, helper

from raysst.predict import protos


def test_onnx_reads_what_its_own_helpers_would_write():
    attributes = {"axes": [1, 300], "epsilon": 1e-12, "heads": 0}
    node = protos.node("com.microsoft.Some", ["x", "", "ω" * 100], "y", attributes)
    weights = {"w": np.zeros((70_000, 2), np.int8)}
    read = onnx.load_from_string(protos.model([node], {"x": "int64"}, "y", weights, {"": 17}))
    theirs = helper.make_node(
        "Some", ["x", "", "ω" * 100], ["y"], domain="com.microsoft", **attributes
    )
    assert list(read.graph.node) == [theirs]
    assert list(read.opset_import) == [helper.make_opsetid("", 17)]
    assert list(read.graph.input) == [helper.make_tensor_value_info("x", TensorProto.INT64, None)]
    [named] = read.graph.initializer
    assert (named.name, named.dims, named.data_type) == ("w", [70_000, 2], TensorProto.INT8)
    assert named.data_location == TensorProto.EXTERNAL
