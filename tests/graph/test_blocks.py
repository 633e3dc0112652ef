import pytest

import pcann_tf
from pcann_tf.graph.blocks import blocks
from pcann_tf.graph.tracing import kernel_size, trace
from pcann_tf.grouping.trees import leaf_logits
from pcann_tf.models import build, chains


def weighted(model):
    graph = trace(model)
    chain = blocks(graph, leaf_logits(graph))
    assert sum(len(block.steps) for block in chain) == len(graph.steps)
    return [sorted(step.name for step in block.steps if kernel_size(step)) for block in chain]


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("mlp-4", [["dense1"], ["dense2"], ["dense3"], ["classifier"]]),
        ("cnn", [["conv1"], ["conv2"], ["conv3"], ["dense1"], ["dense2"], ["classifier"]]),
    ],
)
def test_the_paper_s_networks(arch, expected):
    assert weighted(build(arch, (19, 19, 1), 2)) == expected


def test_an_embedding_s_flatten_is_a_block():
    assert weighted(chains.encoder((28, 28, 1))) == [["conv1"], ["conv2"], ["conv3"], ["conv4"], []]


def test_a_residual_block_is_one_block():
    chain = weighted(build("wrn-10-1", (8, 8, 1), 2))
    assert list(map(len, chain)) == [1, 2, 3, 3, 1]
    assert chain[2] == ["stage2_block1_conv1", "stage2_block1_conv2", "stage2_block1_shortcut"]


def test_a_split_keeps_the_depths():
    model = build("fast-4", (8, 8, 1), 4)
    tree = pcann_tf.split(pcann_tf.group(model, {"stage3_conv0": 2, "classifier": 4}))
    whole, split = weighted(model), weighted(tree)
    assert whole[0] == ["stage1_conv0", "whiten"]
    assert [sorted({name.split("_branch")[0] for name in names}) for names in split] == whole
    assert list(map(len, split[-4:])) == [2, 2, 2, 4]
