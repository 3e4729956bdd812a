import json
import sys

import numpy as np
import pytest
from geodata import read, write_raster
from PIL import Image

import agrizoo
from agrizoo.imagery.demo_field import draw_field
from agrizoo.inference.cluster import _placements

ON_A_CLUSTER = """
import json, agrizoo
from ray.cluster_utils import Cluster
head = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=head)
try:
    rows = agrizoo.predict("reslmffnet.canopy", "in", "shared", ray=cluster.address, workers=2, device="cpu")
    print(json.dumps(rows))
finally:
    cluster.shutdown()
"""


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="no Ray on Python 3.15")
def test_two_workers_give_the_same_results_as_one_process(predictor, python, tmp_path):
    pixels = draw_field(120, 100)[0]
    strip = np.tile(pixels, (18, 1, 1))  # three rows of tiles
    strip[1400:] = (255, 0, 255)  # The input check leaves the last one out.
    write_raster(tmp_path / "in/map.tif", strip)
    for index in range(9):
        Image.fromarray(np.roll(pixels, index, 0)).save(tmp_path / f"in/{index}.png")
    (tmp_path / "in/broken.jpg").write_bytes(b"junk")
    alone = agrizoo.predict(predictor, tmp_path / "in", tmp_path / "alone")

    # Without this file, a Ray head contacts cloud metadata hosts, even with its usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    env = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # loopback
    shared = json.loads(python("-c", ON_A_CLUSTER, env=env).splitlines()[-1])
    assert [row["plant_percent"] for row in shared] == [row["plant_percent"] for row in alone]
    assert shared[10]["unlike_percent"] == alone[10]["unlike_percent"] > 30
    assert "broken.jpg" in shared[9]["error"]
    assert np.array_equal(read(tmp_path / "shared/map.tif"), read(tmp_path / "alone/map.tif"))


def test_workers_are_spread_over_the_machines_and_share_their_cores():
    machines = {"head": 0, "small": 4, "large": 16, "lost": 64}
    nodes = [{"NodeID": name, "Alive": name != "lost", "Resources": {"CPU": n}} for name, n in machines.items()]

    def placed(count):
        return [
            (place["label_selector"]["ray.io/node-id"], place["runtime_env"]["env_vars"]["OMP_NUM_THREADS"])
            for place in _placements(nodes, count)
        ]

    assert placed(None) == [("large", "16"), ("small", "4")]
    assert placed(3) == [("large", "8"), ("small", "4"), ("large", "8")]
