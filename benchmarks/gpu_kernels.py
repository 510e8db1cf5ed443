"""Counts what decides the GPU's speed: the launches in a step, and the share of multiply-adds in the hot loops.

`launches` needs a GPU or the stand-in. `loops` needs only a CUDA build, and the toolkit's cuobjdump.
"""

import argparse
import re
import subprocess

from steps import make_step
from workloads import WORKLOADS

from minigrad import _C

HOT_KERNELS = (
    r"((?:ConvolveTile|CorrelateTile|MultiplyTile|ForwardSequence|BackwardSequence)<float[^>]*(?:\w>|>)|Attend\b)"
)


def print_launches(names: list[str], steps: int) -> None:
    print(f"{'per step':16}{'plain kernels':>16}{'replayed kernels':>18}{'graphs':>8}")
    for name in names:
        counts = {}
        for contestant, warm_up in ("minigrad", 1), ("replay", steps):
            _, step = make_step(name, contestant, "cuda")
            for _ in range(warm_up):
                step(0)
            before = _C.cuda_counts()
            step(0)
            counts[contestant] = [new - old for new, old in zip(_C.cuda_counts(), before, strict=True)]
        print(f"{name:16}{counts['minigrad'][0]:16}{counts['replay'][0]:18}{counts['replay'][1]:8}", flush=True)


def busiest_loop(code: str) -> tuple[int, int]:
    """The multiply-adds and the instructions of the innermost loop that has the most multiply-adds."""
    lines = [(int(address, 16), text) for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]+);", code)]
    jumps = [(int(found[1], 16), end) for end, text in lines if (found := re.search(r"BRA.*0x([0-9a-f]+)", text))]
    loops = {(begin, end): [text for at, text in lines if begin <= at <= end] for begin, end in jumps if begin < end}
    counts = {span: (sum("FFMA" in text for text in body), len(body)) for span, body in loops.items()}
    busy = [span for span, (multiply_adds, _) in counts.items() if multiply_adds >= 8]
    inner = [a for a in busy if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in busy)]
    return max((counts[span] for span in inner), default=(0, 1))


def print_loops() -> None:
    listing = subprocess.run(["cuobjdump", "-sass", _C.__file__], capture_output=True, check=True)
    functions = dict(part.split("\n", 1) for part in listing.stdout.decode().split("Function : ")[1:])
    names = subprocess.run(["c++filt"], input="\n".join(functions), capture_output=True, text=True, check=True)
    print(f"{'inner loop':64}{'multiply-adds':>14}{'instructions':>14}{'share':>7}")
    for name, code in sorted(zip(names.stdout.splitlines(), functions.values(), strict=True)):
        if found := re.search(HOT_KERNELS, name):
            multiply_adds, instructions = busiest_loop(code)
            short = found[1].replace("mg::kernels::cells::", "")
            print(f"{short:64}{multiply_adds:14}{instructions:14}{multiply_adds / instructions:7.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["launches", "loops"])
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    options = parser.parse_args()
    print_launches(options.names or list(WORKLOADS), steps=24) if options.what == "launches" else print_loops()
