"""`python -m tests.simulator ARGS` is `python ARGS` with the simulated GPU as cuda:0."""

import os
import runpy
import sys

from tests import simulator

arguments = sys.argv[1:]
if not arguments or arguments in (["-m"], ["-c"], ["-h"], ["--help"]):
    sys.exit("usage: python -m tests.simulator (SCRIPT | -m MODULE | -c CODE) [ARGS]")

simulator.install()
os.environ["NDARRAY_SIMULATOR"] = "1"  # for pytest's workers, which are new processes
if arguments[0] == "-m":
    sys.argv = arguments[1:]
    runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
elif arguments[0] == "-c":
    sys.argv = ["-c", *arguments[2:]]
    exec(compile(arguments[1], "<string>", "exec"), {"__name__": "__main__"})
else:
    sys.argv = arguments
    sys.path.insert(0, os.path.dirname(os.path.abspath(arguments[0])))
    runpy.run_path(arguments[0], run_name="__main__")
