"""Threads, asyncio, signals, fork and the server's death, and what each does to shared memory.

A frozen server holds a call in flight for as long as a test needs.
"""

import asyncio
import contextlib
import errno
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import wait_until

import pixring

IMAGE = np.arange(64, dtype=np.uint8).reshape(8, 8)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def own_client(server, own_socket):
    """A client that is connected to `server`."""
    with pixring.Client(own_socket) as client:
        client.invert(IMAGE)
        yield client


def shared_copy(client, array):
    copy = client.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@contextlib.contextmanager
def frozen(server):
    server.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    try:
        yield
    finally:
        server.send_signal(signal.SIGCONT)


def wait_for_sleep(threads):
    """Returns once `threads` holds a thread's id, and it sleeps in poll() or on a futex."""

    def asleep():
        return Path(f"/proc/self/task/{threads[0]}/stat").read_text().rsplit(") ")[-1][0] == "S"

    wait_until(lambda: threads and all(asleep() for _ in range(5)))


def start_and_let_sleep(pool, function, *arguments, **options):
    threads = []

    def run():
        threads.append(threading.get_native_id())
        return function(*arguments, **options)

    future = pool.submit(run)
    wait_for_sleep(threads)
    return future


def interrupt(function, *arguments, **options):
    """Presses Ctrl-C during a call that cannot end by itself."""
    threads = []

    def press():
        wait_for_sleep(threads)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        threads.append(threading.get_native_id())
        function(*arguments, **options)


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_shared_array_outlives_its_client_and_server(server, own_socket):
    with pixring.Client(own_socket) as client:
        view = client.invert(IMAGE, out=client.empty((8, 8)))[2:]
    del client
    server.kill()
    server.wait()
    view += 1
    assert np.array_equal(view, -IMAGE[2:])


def test_shared_memory_is_reused_once_its_last_view_has_gone(own_client):
    view = own_client.empty((4, 1024), np.float32)[:1]
    address = view.ctypes.data
    assert own_client.empty((4, 1024), np.float32).ctypes.data != address
    del view
    assert own_client.empty((4, 1024), np.float32).ctypes.data == address
    assert own_client.empty((0, 3)).shape == (0, 3)


def test_close_gives_back_the_descriptors(server_socket):
    before = set(os.listdir("/proc/self/fd"))
    with pixring.Client(server_socket) as client:
        client.invert([IMAGE, client.empty((3, 3))])
        assert set(os.listdir("/proc/self/fd")) - before
    assert set(os.listdir("/proc/self/fd")) <= before


def test_another_clients_shared_array_is_ordinary_memory(client, own_client):
    foreign = shared_copy(client, IMAGE)
    assert np.array_equal(own_client.invert(foreign, out=foreign), ~IMAGE)


def test_threads_share_a_client_and_free_each_others_arrays(client):
    handed_on = [None]

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(60):
            stack = random.integers(0, 256, random.integers(1, [150, 20, 20]), np.uint8)
            handed_on[0] = image = shared_copy(client, stack) if seed % 2 else stack
            assert np.array_equal(client.invert(image), ~stack)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_waiting_lets_other_threads_run_and_use_the_client(server, own_client):
    with ThreadPoolExecutor(3) as pool:
        with frozen(server):
            calls = [start_and_let_sleep(pool, own_client.invert, IMAGE + i) for i in range(3)]
            own_client.empty((8, 8))
            assert not any(call.done() for call in calls)
        assert all(np.array_equal(call.result(), ~(IMAGE + i)) for i, call in enumerate(calls))


def test_ctrl_c_ends_a_wait_and_ordinary_memory_is_then_left_alone(server, own_client):
    out = np.zeros_like(IMAGE)
    with ThreadPoolExecutor(1) as pool, frozen(server):
        interrupt(own_client.invert, IMAGE, out=out)
        other = start_and_let_sleep(pool, own_client.invert, IMAGE + 1)
        interrupt(own_client.invert, IMAGE, out=out)  # this time it waits behind another thread
    assert np.array_equal(other.result(), ~(IMAGE + 1))
    assert not out.any()


def test_an_interrupted_call_keeps_its_buffers_until_the_server_is_done(server, own_client):
    image, out = shared_copy(own_client, IMAGE), own_client.empty((8, 8))
    addresses = {image.ctypes.data, out.ctypes.data}
    with frozen(server):
        interrupt(own_client.invert, image, out=out)
        del image, out
        later = [shared_copy(own_client, IMAGE) for _ in range(4)]
        assert not addresses & {array.ctypes.data for array in later}
    own_client.invert(IMAGE)
    assert all(np.array_equal(array, IMAGE) for array in later)
    everything = [own_client.empty((8, 8)) for _ in range(20000)]
    assert addresses <= {array.ctypes.data for array in everything}


def test_the_server_works_on_shared_arrays_where_they_lie(server, own_client):
    image, out = own_client.empty((8, 16))[:, 3:11], shared_copy(own_client, IMAGE)
    with frozen(server):
        interrupt(own_client.invert, image, out=out)
        image[...] = 7
    wait_until(lambda: np.all(out == 248))


def test_an_interrupted_call_never_writes_over_a_later_one(server, own_client):
    stack = np.random.default_rng(1).integers(0, 256, (1000, 1000), np.uint8)
    image, out = shared_copy(own_client, stack), own_client.empty(stack.shape)
    with frozen(server):
        interrupt(own_client.restore, image, out=out)
    own_client.invert(IMAGE, out=out[-8:, -8:])
    own_client.restore(image)  # as slow as the first, and started after it
    assert np.array_equal(out[-8:, -8:], ~IMAGE)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_call_after_a_restart_works(server, start_server, own_client, how):
    old = shared_copy(own_client, IMAGE)
    server.send_signal(how)
    server.wait()
    start_server()
    assert np.array_equal(own_client.invert(old, out=old), ~IMAGE)


def test_the_servers_death_fails_every_waiting_call(server, start_server, own_client):
    with ThreadPoolExecutor(6) as pool, frozen(server):
        stack = own_client.empty((100, 2, 2))  # together, more than the rings hold
        calls = [start_and_let_sleep(pool, own_client.histogram, stack, bins=2) for _ in range(6)]
        server.kill()
    assert all(isinstance(call.exception(), ConnectionResetError) for call in calls)
    server.wait()
    with pytest.raises(ConnectionError):
        own_client.invert(IMAGE)
    start_server()
    assert np.array_equal(own_client.invert(IMAGE), ~IMAGE)


def test_a_child_connects_afresh_and_cannot_write_to_an_inherited_array(own_client):
    inherited = shared_copy(own_client, IMAGE)

    def child():
        assert np.array_equal(own_client.invert(inherited), ~IMAGE)
        assert np.array_equal(own_client.invert(IMAGE, out=own_client.empty((8, 8))), ~IMAGE)
        for view in inherited, inherited[::-1], np.asarray(memoryview(inherited)):
            with pytest.raises(ValueError, match="inherited through fork"):
                own_client.invert(IMAGE, out=view)
        own_client.close()

    in_child(child)
    assert np.array_equal(own_client.invert(inherited, out=inherited), ~IMAGE)


def test_forking_disturbs_no_call_of_the_parents(own_client):
    stack, stop = np.stack([IMAGE] * 300), threading.Event()

    def check():
        assert np.array_equal(own_client.invert(shared_copy(own_client, stack)), ~stack)

    def keep_busy():
        while not stop.is_set():
            check()

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(10):
                in_child(check)
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None, None]


def test_a_call_that_straddles_a_fork_fails_only_in_the_child(own_client):
    children = []

    def images():
        yield IMAGE
        children.append(os.fork())
        yield IMAGE

    try:
        assert np.array_equal(own_client.invert(images()), [~IMAGE] * 2)
    except OSError as error:
        if children == [0]:
            os._exit(error.errno)
        raise
    assert os.waitstatus_to_exitcode(os.waitpid(children[0], 0)[1]) == errno.ECHILD


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_workers_simply_work(server_socket, client, monkeypatch, method):
    monkeypatch.setenv("PIXRING_SOCKET", server_socket)
    images = [IMAGE + i for i in range(8)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for function in pixring.invert, client.invert:
            assert np.array_equal(pool.map(function, images), np.invert(images))
    assert pickle.loads(pickle.dumps(pixring.invert)) == pixring.invert


def test_asyncio_runs_many_calls_at_once(server_socket):
    client = pixring.AsyncClient(server_socket)
    images = [np.full((1 + i % 9, 5), i % 256, np.uint8) for i in range(400)]
    stack = np.stack([IMAGE] * 500)

    async def main():
        *singles, listed, stacked, failure = await asyncio.gather(
            *map(client.invert, images),
            client.invert(iter(images)),
            client.invert(stack, out=client.empty(stack.shape)),
            client.call("quantize", stack),
            return_exceptions=True,
        )
        for results in singles, listed:
            assert all(np.array_equal(a, ~b) for a, b in zip(results, images, strict=True))
        assert np.array_equal(stacked, ~stack)
        assert isinstance(failure, ValueError)
        with pytest.raises(TypeError):
            await client.invert([*images, None])

    asyncio.run(main())
    asyncio.run(main())  # in a new loop


def test_asyncio_holds_back_calls_that_would_crowd_shared_memory(server_socket):
    client, image = pixring.AsyncClient(server_socket), np.zeros((1000, 2000), np.uint8)

    def mapped():
        return int(Path("/proc/self/statm").read_text().split()[2]) * os.sysconf("SC_PAGE_SIZE")

    async def main():
        before = mapped()
        await asyncio.gather(*(client.histogram(image) for _ in range(60)))
        assert mapped() - before < 30 * image.nbytes

    asyncio.run(main())


def test_asyncio_sleeps_cancels_and_survives_a_restart(server, start_server, own_socket):
    async def main():
        async with pixring.AsyncClient(own_socket) as client:
            out = await client.invert(IMAGE)
            with frozen(server):
                spent = time.thread_time()
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(client.invert(IMAGE + 1, out=out), 0.3)
                assert time.thread_time() - spent < 0.15  # it did not spin
            assert np.array_equal(await client.invert(IMAGE + 2), ~(IMAGE + 2))
            assert np.array_equal(out, ~IMAGE)

            with frozen(server), pytest.raises(ConnectionResetError):
                asyncio.get_running_loop().call_later(0.01, server.kill)
                await client.invert(IMAGE)
            server.wait()
            start_server()
            assert np.array_equal(await client.invert(IMAGE), ~IMAGE)

    asyncio.run(main())
