"""Looks through a graph and the graphs inside its nodes."""

from collections.abc import Iterator

import onnx

from opverify.spec.schemas import plain_name


def op_of(node: onnx.NodeProto) -> str:
    """The qualified name."""
    return plain_name(f"{node.domain}.{node.op_type}") if node.domain else node.op_type


def first_output(node: onnx.NodeProto) -> str:
    return next(filter(None, node.output), "")


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Each after the name of its attribute."""
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.name, attribute.g


def inner_path(path: str, node: onnx.NodeProto, attribute: str) -> str:
    """Two branches may use the same names, so a graph's nodes are known by its path and their first output."""
    return f"{path}{first_output(node)}:{attribute}/"


def all_graphs(graph: onnx.GraphProto, path: str = "") -> Iterator[tuple[str, onnx.GraphProto]]:
    """Each after its path, the outer ones first. The caller may change a graph before taking the next."""
    yield path, graph
    for node in graph.node:
        for attribute, inner in subgraphs(node):
            yield from all_graphs(inner, inner_path(path, node, attribute))


def all_nodes(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Each after its key."""
    for path, each in all_graphs(graph):
        for node in each.node:
            yield path + first_output(node), node


def all_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Initializers and attributes, and the two halves of sparse ones."""
    for _, each in all_graphs(graph):
        attributes = [attribute for node in each.node for attribute in node.attribute]
        yield from each.initializer
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
        for tensor in [*each.sparse_initializer, *sparse]:
            yield from (tensor.values, tensor.indices)


def names_read(node: onnx.NodeProto) -> set[str]:
    """The names that a node uses, those inside its subgraphs included."""
    names = set(node.input)
    for _, inner in subgraphs(node):
        names.update(value.name for value in inner.output)
        for inner_node in inner.node:
            names |= names_read(inner_node)
    return names - {""}


def attribute_of(node: onnx.NodeProto, name: str) -> onnx.AttributeProto | None:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def integer_of(node: onnx.NodeProto, name: str, default: int = 0) -> int:
    attribute = attribute_of(node, name)
    return default if attribute is None else attribute.i


def replace_nodes(graph: onnx.GraphProto, replacements: dict[str, list[onnx.NodeProto]]) -> None:
    """Puts each list of nodes in the place of the node that has its key."""
    # The inner graphs first, since writing a graph's nodes anew copies the graphs within them.
    for path, each in reversed(list(all_graphs(graph))):
        nodes = [new for node in each.node for new in replacements.get(path + first_output(node), [node])]
        if any(path + first_output(node) in replacements for node in each.node):
            set_nodes(each, nodes)


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """`nodes` may be the graph's own."""
    rewritten = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(rewritten.node)
