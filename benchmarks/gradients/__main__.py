"""`python -m benchmarks.gradients PART...` times gradients beside their baselines.

`workloads` needs PyTorch, as does `resnet`. `loops` adds JAX if it is installed. A wrong result
raises.
"""

import argparse

from benchmarks.gradients.models import time_gpt2, time_resnet
from benchmarks.gradients.programs import time_loops, time_workloads

PARTS = {"workloads": time_workloads, "loops": time_loops, "gpt2": time_gpt2, "resnet": time_resnet}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for name in parser.parse_args().parts:
        print(f"\n{name}")
        PARTS[name]()


main()
