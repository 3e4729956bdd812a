import os

import pytest

FORKED = """
import gc, os, signal, sys, warnings, numpy as np, agrizoo
warnings.simplefilter("ignore")
images = [np.full((300, 300, 3), colour, np.uint8) for colour in ((50, 150, 40), (130, 100, 80))]
predictors = [agrizoo.Predictor("threshold.exg", engine=engine) for engine in ("openvino", "torch")]

def show():
    print([result.cover["plant"] for each in predictors for result in [*each(images), each(images[0])]], flush=True)

show()
if os.fork() == 0:
    signal.alarm(60)
    show()
    del predictors
    gc.collect()
    os._exit(0)
print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
def test_a_predictor_that_was_in_use_works_after_a_fork(python):
    covers = str([1.0, 0.0, 1.0] * 2)
    assert python("-c", FORKED, env={"OMP_NUM_THREADS": "2"}).splitlines() == [covers, covers, "0"]
