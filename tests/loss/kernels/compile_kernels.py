"""Compile every kernel that a few calls would launch, for a GPU that need not be there.

The calls go through the package's own launchers, on tensors without values, so Triton specialises
each kernel as it would in use. Prints a line of JSON for each.

python tests/loss/compile_kernels.py 80 90
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch


def calls():
    from penex.loss.kernels.tiled import Head
    from penex.loss.kernels.triton import dense, head, rule
    from penex.loss.rule import Rule

    for shape, dtype, masked in [
        ((4096, 128_256), torch.bfloat16, True),
        ((65_536, 50_257), torch.float16, False),
        ((8, 21, 128, 128), torch.float32, True),
        ((1, 3000), torch.float64, True),
    ]:
        logits, working = torch.empty(shape, dtype=dtype), torch.promote_types(dtype, torch.float32)
        row = torch.empty_like(logits[:, :1], dtype=working)
        dense.sum_exponentials(logits, row if masked else None, 1, 1.1, working)
        rule.solve(logits, row.long(), row, row, Rule(0, 2.0, "auto", shape[1], 1, "mean"), -100)
        for count in (1, 2):
            dense.gradient(logits, [dense.Softmax(row, row, 1.1)] * count, row, row.long(), 1)

    input, weight = (torch.empty(size, 4096, dtype=torch.bfloat16) for size in (4096, 128_256))
    rows, needs = torch.arange(4096), (True, True, False)
    layer = Head(input, weight, None, rows, 1.1, None, torch.bfloat16)
    store, (sums,), _ = head.sweep_keeping(layer, rows, [1.1], needs)
    head.kept_gradients(layer, store, rows, [dense.Softmax(sums, sums, 1.1)], sums, needs)


def describe(kernel):
    import triton

    with tempfile.NamedTemporaryFile(buffering=0) as binary:
        binary.write(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary.name]
        usage = subprocess.check_output(command, text=True)
    return {
        "name": kernel.name,
        "target": re.search(r"\.target sm_(\d+)", kernel.asm["ptx"])[1],
        "vectorised": bool(re.search(r"ld\.global\S*\.v4", kernel.asm["ptx"])),
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
    }


def main(architectures):
    import triton
    from triton.backends.compiler import GPUTarget

    launch, shapes = triton.JITFunction.run, {}

    def compile_only(self, *args, warmup, **kwargs):
        shapes.setdefault(launch(self, *args, warmup=True, **kwargs), args[0].shape)

    triton.JITFunction.run = compile_only
    for architecture in architectures:
        driver = SimpleNamespace(
            get_current_target=lambda number=architecture: GPUTarget("cuda", number, 32),
            get_current_device=lambda number=architecture: number,
            get_current_stream=lambda device: 0,
        )
        triton.runtime.driver.set_active(driver)
        with torch.device("meta"):
            calls()
    for kernel, shape in shapes.items():
        print(json.dumps(describe(kernel) | {"shape": shape}))


if __name__ == "__main__":
    main(map(int, sys.argv[1:]))
