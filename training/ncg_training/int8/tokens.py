"""Less work through fewer tokens, which lie along axis 1 of `[images, tokens, width]`."""

import numpy as np
from onnxscript import ir

from ncg_training.int8.attention import ATTENTION, add_to_logits
from ncg_training.int8.editing import Before, array, integers, is_constant, is_linear, rank
from ncg_training.int8.merging import merged

# Earlier tokens are too unlike to merge, and later ones save little.
_MERGE_AT_DEPTH, _SHARE_KEPT = 0.6, 0.72
_ELEMENTWISE = {"Add", "Mul", "Sigmoid", "Gelu", "Relu"}


def shed_tokens(graph: ir.Graph, merge: bool) -> None:
    log_sizes = _merge_alike(graph) if merge else {}
    _drop_unread(graph)
    for attention, bias in log_sizes.items():
        add_to_logits(attention, bias)  # A merged token draws as much attention as those that it stands for.


def _drop_unread(graph: ir.Graph) -> None:
    """Where only the class token is read, the last block need not compute the others. This is exact."""
    narrow = set(filter(_reads_class_token, graph))
    for node in reversed(graph):
        uses = node.outputs[0].uses()
        if uses and _per_token(node) and all(user in narrow and index in _per_token(user) for user, index in uses):
            narrow.add(node)
    for node in [node for node in graph if node in narrow]:
        for index, value in _per_token(node).items():
            if value.producer() not in narrow:
                op = Before(node)
                node.replace_input_with(index, op.Gather(value, integers(op, 0), axis=1))


def _merge_alike(graph: ir.Graph) -> dict[ir.Node, ir.Value]:
    """Late in the network many tokens say the same, so the most alike are averaged.

    Returns, for each later attention, the log of how many tokens each key stands for.
    """
    nodes = list(graph)
    blocks = [place for place, node in enumerate(nodes) if node.op_type == ATTENTION]
    if not blocks:
        return {}
    following = nodes[blocks[int(_MERGE_AT_DEPTH * len(blocks))] :]
    norm = next((node for node in following if node.op_type == "LayerNormalization"), None)
    if not (norm and (stream := norm.inputs[0]) and stream.shape and isinstance(tokens := stream.shape[1], int)):
        return {}
    if not (attentions := _attention_over(stream, graph)):
        return {}
    op, uses, kept = Before(norm), list(stream.uses()), round(_SHARE_KEPT * tokens)
    fewer, sizes = merged(op, stream, tokens, kept)
    for user, index in uses:
        user.replace_input_with(index, fewer)
    return dict.fromkeys(attentions, op.Reshape(op.Log(sizes), integers(op, -1, 1, 1, kept)))


def _attention_over(stream: ir.Value, graph: ir.Graph) -> list[ir.Node]:
    """The attention from here on, or none if more than the class token is read in the end.

    An encoder that pools all its tokens, as SigLIP does, loses far more by merging.
    """
    later: set[ir.Value | None] = {stream}
    attentions = []
    for node in graph:
        if later.isdisjoint(node.inputs) or _reads_class_token(node):
            continue
        inputs = node.inputs if node.op_type == ATTENTION else list(_per_token(node).values())
        if not (inputs and later.issuperset(inputs)):
            return []
        later.update(node.outputs)
        if node.op_type == ATTENTION:
            attentions.append(node)
    return attentions


def _reads_class_token(node: ir.Node) -> bool:
    if node.op_type != "Gather" or node.attributes.get_int("axis") != 1 or not is_constant(node.inputs[1]):
        return False
    return rank(node.inputs[0]) == 3 and not array(node.inputs[1]).any()


def _per_token(node: ir.Node) -> dict[int, ir.Value]:
    """The inputs, by position, of which each token gives one token of the output and sways no other."""
    variables = {index: value for index, value in enumerate(node.inputs) if value and not is_constant(value)}
    if node.op_type in _ELEMENTWISE:
        constants = [array(value) for value in node.inputs if is_constant(value)]
        return variables if all(np.prod(values.shape[:-1]) == 1 for values in constants) else {}
    if is_linear(node) or node.op_type in (ATTENTION, "LayerNormalization") or _reads_class_token(node):
        return {0: variables[0]} if 0 in variables else {}
    return {}
