"""What only a fresh interpreter can show: signals, peak memory, and other projects' tests."""

import re
import sys

import pytest

from support import run_python

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets rlimits")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or setitimer")


def interrupt_delay(setup, call):
    """Return the CPU seconds that the calling thread spends in `call` after a Ctrl-C.

    Unlike the time on the clock, that does not grow when the machine is busy.
    """
    code = f"""
        import signal, threading, time
        import numpy as np
        {setup}
        clock, sent = time.pthread_getcpuclockid(threading.get_ident()), []

        def interrupt():
            while time.clock_gettime(clock) < start + 0.15:
                time.sleep(0.005)
            sent.append(time.clock_gettime(clock))
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        start = time.clock_gettime(clock)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.clock_gettime(clock) - sent[0])
    """
    return float(run_python(code, OMP_NUM_THREADS="2"))


def peak_megabytes(setup, call):
    """Return by how much `call` raises the peak of resident memory, on two threads."""
    code = f"""
        import re
        import numpy as np
        {setup}

        def kilobytes(field):
            with open("/proc/self/status") as status:
                return int(re.search(field + r":\\s*(\\d+)", status.read())[1])

        before = kilobytes("VmRSS")
        {call}
        print((kilobytes("VmHWM") - before) / 1024)
    """
    return float(run_python(code, OMP_NUM_THREADS="2"))


def failures_in_scipys_tests(module, tests):
    """Run SciPy's installed `tests` with our functions in its `module`.

    Return the names of those that fail, and the number that pass.
    """
    code = f"""
        import sys, types, pytest
        import scipy.{module} as theirs
        import fastlinalg.{module} as ours

        # The tests import a copy, so that our hand-overs still reach SciPy's own functions.
        class Swap:
            def pytest_collection(self):
                copy = types.ModuleType(theirs.__name__)
                vars(copy).update(vars(theirs))
                vars(copy).update({{name: getattr(ours, name) for name in ours.__all__}})
                sys.modules[theirs.__name__] = copy

            def pytest_collection_finish(self):
                sys.modules[theirs.__name__] = theirs

        options = ["-q", "-rf", "--tb=no", "-p", "no:cacheprovider", "-m", "not slow"]
        pytest.main([*options, "--pyargs", {tests!r}], [Swap()])
    """
    report = run_python(code, timeout=600)
    failed = set(re.findall(r"^FAILED \S*?::(\S+)", report, re.MULTILINE))
    return failed, int(re.search(r"(\d+) passed", report)[1])
