import json

import pytest

import agrizoo


def test_the_module_prints_one_document(python):
    report = json.loads(python("-m", "agrizoo.bench", "--all", "--batch", 2, "--seconds", 0, "--json"))
    assert report["machine"]["processor"]
    assert [row["model"] for row in report["results"]] == agrizoo.list_models()
    [row] = [row for row in report["results"] if row["model"] == "reslmffnet"]
    assert (row["params"], row["input_shape"], row["error"]) == (1_341_166, [2, 3, 224, 224], None)
    assert (row["gmacs"], row["gflops"]) == pytest.approx((1.55811416, 3.11622832))
    assert row["fps"] == pytest.approx(2000 / row["latency_ms"])
    assert row["peak_memory_mb"] > 1_341_166 * 2 / 1e6


def test_a_module_with_other_bands_in_torch():
    model = agrizoo.create_model("lmffnet", num_classes=2)
    [row] = agrizoo.benchmark(model, size=64, in_chans=5, engine="torch", seconds=0)["results"]
    assert (row["params"], row["engine"], row["precision"], row["error"]) == (1_346_063, "torch", "float32", None)


def test_a_model_that_fails_gets_a_row_that_says_why(cli):
    done = cli("bench", "lmffnet", "--engine", "openvino", "--precision", "float16")
    assert done.exit_code == 2
    assert "1,341,166" in done.stdout and "lmffnet failed: OpenVINO cannot use float16" in done.stdout
