"""Joining each convolution with its bias, residual and ReLU, which apart take as long again as it does."""

from collections import Counter

import onnx


def fused_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    maker = {name: node for node in graph.node for name in node.output}
    uses = Counter([*(name for node in graph.node for name in node.input), *(value.name for value in graph.output)])
    shapes = {value.name: value.type.tensor_type.shape for value in graph.value_info}

    def only_from(name: str, operator: str) -> onnx.NodeProto | None:
        return maker[name] if name in maker and maker[name].op_type == operator and uses[name] == 1 else None

    def plain_conv(name: str) -> onnx.NodeProto | None:
        conv = only_from(name, "Conv")
        return conv if conv and len(conv.input) == 3 and onnx.helper.get_node_attr_value(conv, "group") == 1 else None

    nodes = {node.output[0]: node for node in graph.node}
    for relu in [node for node in graph.node if node.op_type == "Relu"]:
        add = only_from(relu.input[0], "Add")
        terms = list(add.input if add else relu.input)
        conv = next(filter(None, map(plain_conv, terms)), None)
        if conv is None or (add and not (terms[0] in shapes and shapes[terms[0]] == shapes.get(terms[1]))):
            continue
        terms.remove(conv.output[0])
        for absorbed in {conv.output[0], relu.input[0]}:
            del nodes[absorbed]
        nodes[relu.output[0]] = onnx.NodeProto(
            op_type="ConvRelu", input=[*conv.input, *terms], output=relu.output, attribute=conv.attribute
        )
    return list(nodes.values())
