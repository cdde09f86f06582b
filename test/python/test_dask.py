"""The Dask example, on a cluster of this machine's loopback address with two servers."""

import json
import subprocess
import sys

import cv2
import numpy as np
from conftest import ROOT
from dask.distributed import Client, Nanny, Scheduler, SpecCluster

EXAMPLE = ROOT / "producers/examples/dask_clahe.py"


def images_served(build, socket):
    status = subprocess.check_output([build / "pixring", "status", "--json", "--socket", socket])
    return sum(producer["completed"] for producer in json.loads(status)["producers"])


def test_two_servers_share_a_stack(build, start_server, own_socket, tmp_path):
    stack = np.random.default_rng(7).integers(0, 200, (50, 40, 48), np.uint8)
    np.save(tmp_path / "in.npy", stack)
    sockets = [f"{own_socket}{number}" for number in range(2)]
    for socket in sockets:
        start_server(socket=socket)

    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = loopback | {"nthreads": 2, "local_directory": str(tmp_path)}
    with (
        SpecCluster(
            scheduler={"cls": Scheduler, "options": loopback | {"port": 0}},
            workers={
                socket: {"cls": Nanny, "options": worker | {"env": {"PIXRING_SOCKET": socket}}}
                for socket in sockets
            },
        ) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(2)
        files = [tmp_path / "in.npy", tmp_path / "out.npy"]
        command = [sys.executable, EXAMPLE, cluster.scheduler_address, *files, "--chunk", "4"]
        subprocess.run(command, check=True, timeout=60)
        served = [images_served(build, socket) for socket in sockets]

    expected = [cv2.createCLAHE(2.0).apply(image) for image in stack]
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert all(served) and sum(served) == len(stack)
