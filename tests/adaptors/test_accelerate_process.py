"""`accelerate` as a part of a process: its handles, threads, workers, transforms and exit."""

import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from support import run_python
from support.process import needs_posix
from support.requirements import need_module

torch = need_module("torch")

from fastlinalg._cpu import _runtime  # noqa: E402
from fastlinalg._cpu.linalg import _drivers  # noqa: E402
from fastlinalg.torch import accelerate  # noqa: E402

torch.manual_seed(0)
MATRICES = torch.randn(4000, 4, 4, dtype=torch.float64) + 6 * torch.eye(4)
INVERSES = torch.linalg.inv(MATRICES)
ONE_CALL = {"linalg_inv_ex": 1}
# PyTorch warns about its own use of its deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def invert():
    torch.testing.assert_close(torch.linalg.inv(MATRICES), INVERSES)


def test_uses_nest_and_end_in_any_order():
    first = accelerate()
    invert()
    with accelerate() as second:
        invert()
        first.undo()
        first.undo()
        invert()
        with accelerate() as third:
            pass
        invert()
    invert()
    assert [sum(h.counts.values()) for h in (first, second, third)] == [2, 3, 0]


def test_an_exception_ends_the_use():
    with pytest.raises(KeyError), accelerate() as handle:
        raise KeyError
    invert()
    assert not handle.counts


def test_an_old_pytorch_is_told_the_floor(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.8.1+cpu"))
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.9 or later; got 2\.8\.1"):
        accelerate()


@pytest.mark.parametrize("count", [1, 3])
def test_the_count_of_threads_is_pytorchs(count, monkeypatch):
    seen, run, before = [], _drivers.run, torch.get_num_threads()
    monkeypatch.setattr(_drivers, "run", lambda *x: seen.append(_runtime.threads()) or run(*x))
    torch.set_num_threads(count)
    try:
        with accelerate():
            invert()
    finally:
        torch.set_num_threads(before)
    assert seen == [count]


def test_a_lack_of_memory_is_left_to_pytorch_and_ctrl_c_is_not(monkeypatch):
    with accelerate() as handle:
        monkeypatch.setattr(_drivers, "run", Mock(side_effect=MemoryError))
        invert()
        monkeypatch.setattr(_drivers, "run", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            invert()
        monkeypatch.undo()
        invert()
    assert handle.counts == ONE_CALL


def test_no_tensor_is_kept_whether_served_or_passed_on():
    for scale, served in (1, ONE_CALL), (0, {}):
        a = scale * MATRICES
        with accelerate() as handle:
            references = [weakref.ref(x) for x in (a, *torch.linalg.inv_ex(a))]
        del a
        assert handle.counts == served
        assert all(reference() is None for reference in references)


def test_other_threads_are_served_while_uses_come_and_go():
    def work(_):
        with accelerate():
            invert()

    with accelerate() as handle, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(24)))
    assert handle.counts == {"linalg_inv_ex": 24}


def test_a_call_that_is_passed_on_releases_the_gil():
    a, main_has_run, seen = torch.ones(2, 200, 200), [], []

    def multiply():
        seen.append(any(torch.bmm(a, a) is None or main_has_run for _ in range(5000)))

    interval, thread = sys.getswitchinterval(), threading.Thread(target=multiply)
    sys.setswitchinterval(1000)  # so that nothing else hands the GIL over
    try:
        with accelerate():
            thread.start()
            main_has_run.append(True)
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == [True]


@pytest.mark.parametrize(
    "mode",
    [
        torch.inference_mode,
        torch.no_grad,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
    ids=["inference", "no_grad", "default device", "autocast"],
)
def test_modes_are_served(mode):
    with accelerate() as handle, mode():
        inverses = torch.linalg.inv(MATRICES.clone())
    torch.testing.assert_close(inverses, INVERSES)
    assert handle.counts == ONE_CALL


def test_deterministic_mode_is_served():
    index, source = torch.randint(10, (20_000,)), torch.randn(20_000, 8)
    torch._C._set_deterministic_algorithms(True)  # the public one imports the compiler
    try:
        expected = torch.zeros(10, 8).index_add_(0, index, source)
        with accelerate() as handle:
            assert torch.equal(torch.zeros(10, 8).index_add_(0, index, source), expected)
            invert()
    finally:
        torch._C._set_deterministic_algorithms(False)
    assert handle.counts == {"index_add": 1, **ONE_CALL}


def test_other_devices_are_passed_on():
    with accelerate() as handle:
        a = MATRICES.to("meta")
        assert torch.bmm(a, a).is_meta
    assert not handle.counts


def test_transforms_reach_our_kernels():
    def function(a):
        return torch.linalg.inv(a).sin().sum() + torch.cdist(a.repeat(8, 1), 2 * a).sum()

    transformed = torch.vmap(torch.func.grad(function))
    expected = transformed(MATRICES)
    with accelerate() as handle:
        torch.testing.assert_close(transformed(MATRICES), expected)
    assert handle.counts["linalg_inv_ex"] == 1


def test_a_write_is_seen_by_autograd():
    weights, a = torch.ones(20_000, 8, requires_grad=True), torch.ones(20_000, 8)
    loss = (weights * a).sum()
    with accelerate() as handle:
        a.index_fill_(0, torch.arange(20_000), 2)
    assert handle.counts == {"index_fill_": 1}
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # which Dynamo itself reads
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_code_is_served_and_ours_is_not_compiled(backend):
    def function(a):
        products = torch.linalg.inv(a) @ a.mT
        chosen = products[products > 0.01]  # a graph break
        return chosen.sum() + torch.cdist(a[:30, 0], a[30:60, 0]).sum()

    compiled_files, a = set(), MATRICES.clone().requires_grad_()
    expected = torch.autograd.grad(function(a), a)
    hook = torch._dynamo.convert_frame.register_bytecode_hook(
        lambda code, _: compiled_files.add(code.co_filename)
    )
    with accelerate() as handle, hook:
        got = torch.autograd.grad(torch.compile(function, backend=backend)(a), a)
    torch.testing.assert_close(got, expected)
    assert handle.counts.keys() >= {"linalg_inv_ex", "bmm", "index"}
    assert compiled_files == {__file__}


@needs_posix
def test_workers_children_and_the_exit():
    code = """
        import atexit, os, warnings
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(multi-threaded|worker processes)")
        import torch
        a = torch.randn(20_000, 4, 4) + 6 * torch.eye(4)

        def served(_=None):
            before = handle.counts["linalg_inv_ex"]
            torch.linalg.inv(a)
            return handle.counts["linalg_inv_ex"] - before

        class Late:
            def __del__(self, inv=torch.linalg.inv, a=a, write=os.write):
                write(1, b"%d" % len(inv(a)))

        atexit.register(lambda: print(served(), flush=True))
        import fastlinalg.torch
        handle, late = fastlinalg.torch.accelerate(), Late()
        served()
        loader = torch.utils.data.DataLoader(
            range(2), num_workers=2, collate_fn=served, multiprocessing_context="fork"
        )
        print(*loader, flush=True)
        if not (child := os.fork()):
            os._exit(served())
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["1", "1", "1", "0", "20000"]
