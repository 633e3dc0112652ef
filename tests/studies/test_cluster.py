import shutil
import threading
import time
from pathlib import Path

import pytest

import pcann_tf
from pcann_tf.publishing.card import Card

QUIET_LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """Two nodes, each with a cache of its own."""
    for name, value in QUIET_LOOPBACK.items():
        monkeypatch.setenv(name, value)
    pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    # Even with statistics off, that server asks the clouds' metadata addresses where it is.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    cluster, nodes = Cluster(), {}
    try:
        for name in ("one", "two"):
            with monkeypatch.context() as patch:
                patch.setenv("PCANN_CACHE", str(tmp_path / name))
                nodes[name] = cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
        yield cluster, nodes
    finally:
        cluster.shutdown()


@pytest.mark.slow
def test_a_study_outlives_a_node_and_needs_no_shared_disk(cluster, colours):
    (cluster, nodes), killed = cluster, []
    shutil.copytree(colours, "colours")

    def kill_midway():
        for _ in range(1200):
            if list(Path("two/cluster-runs").glob("*.log")):
                shutil.rmtree("colours")  # only the shipped copies are left
                cluster.remove_node(nodes["two"], allow_graceful=False)
                return killed.append("two")
            time.sleep(0.1)

    killer = threading.Thread(target=kill_midway, daemon=True)
    killer.start()
    small = {"arch": "mlp-8", "epochs": 20, "recipe": "long_tail", "method": "baseline"}
    study = pcann_tf.study(data="colours", seed="0,1", ray_address=cluster.address, **small)
    killer.join(30)
    assert killed == ["two"]
    (cell,) = study.results.tables[0].rows[0].cells
    cards = [Card.read(study.path / "runs" / key) for key in cell.runs]
    assert [(card.settings["seed"], card.settings["data"]) for card in cards] == [
        (0, "colours"),
        (1, "colours"),
    ]
    here = pcann_tf.train(colours, quiet=True, **small)
    assert (cards[0].split, cell.values[0]) == (here.card.split, here.card.metrics["accuracy"])
    assert not list(Path("one/cluster-runs").glob("*/card.json"))
