"""examples/distributed.py on several replicas. Devices are set up once, so each has a process."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from examples import distributed

BATCH, EPOCHS = 8, 2
MIRRORED = """
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
"""
MULTI_WORKER = "strategy = tf.distribute.MultiWorkerMirroredStrategy()"
PROGRAM = f"""
import json, sys
import numpy as np
import tensorflow as tf
from examples import distributed
{{}}
data = np.load(sys.argv[1])
regression, losses = distributed.train(strategy, data["x"], data["y"], {BATCH}, {EPOCHS})
learned = [*regression.w.numpy().tolist(), float(regression.b.numpy())]
print(json.dumps([strategy.num_replicas_in_sync, learned, losses]))
"""


@pytest.fixture(scope="module")
def data():
    # The last batch has one row, so one replica gets none.
    rng = np.random.default_rng(0)
    return {"x": rng.random((17, 3), np.float32), "y": rng.random(17, np.float32)}


@pytest.fixture(scope="module")
def one_device(data):
    regression, losses = distributed.train(
        tf.distribute.get_strategy(), data["x"], data["y"], BATCH, EPOCHS
    )
    return [*regression.w.numpy(), regression.b.numpy()], losses


def test_one_device_equals_gradient_descent_in_numpy(data, one_device):
    x, y = np.hstack([data["x"], np.ones((17, 1))]), data["y"]
    learned, losses = np.zeros(4), []
    for start in [*range(0, 17, BATCH)] * EPOCHS:
        rows = slice(start, start + BATCH)
        errors = x[rows] @ learned - y[rows]
        losses.append(errors @ errors / BATCH)
        learned -= 0.1 * 2 * errors @ x[rows] / BATCH
    np.testing.assert_allclose(np.concatenate(one_device), [*learned, *losses], atol=1e-5)


def assert_replicas_agree(one_device, data, folder, strategy, environments):
    np.savez(folder / "data.npz", **data)
    with ExitStack() as stack:
        workers = []
        for environment in environments:
            worker = subprocess.Popen(
                [sys.executable, "-c", PROGRAM.format(strategy), folder / "data.npz"],
                cwd=Path(__file__).parents[2],
                env=os.environ | environment,
                stdout=subprocess.PIPE,
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        outputs = [worker.communicate(timeout=240)[0] for worker in workers]
    for output in outputs:
        replicas, learned, losses = json.loads(output)
        assert replicas == 2
        np.testing.assert_allclose([*learned, *losses], np.concatenate(one_device), atol=1e-5)


def test_mirrored_strategy_on_two_logical_cpus(one_device, data, tmp_path):
    assert_replicas_agree(one_device, data, tmp_path, MIRRORED, [{}])


def test_multi_worker_strategy_in_two_processes(one_device, data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (a, b)]}
    environments = [
        {
            "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}),
            # gRPC would send even loopback traffic through a proxy that the environment names.
            "no_grpc_proxy": "127.0.0.1",
        }
        for i in range(2)
    ]
    assert_replicas_agree(one_device, data, tmp_path, MULTI_WORKER, environments)
