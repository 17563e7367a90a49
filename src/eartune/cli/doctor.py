"""The command `doctor`."""

from rich.filesize import decimal

import eartune
from eartune.cli.command import Output, command


@command()
def doctor() -> Output:
    """Check that this machine can train: versions, devices, arithmetic, other users of the GPU, and disk."""
    result = eartune.doctor()
    lines = [", ".join(f"{name} {version or '(not installed)'}" for name, version in result["versions"].items()), ""]
    lines += [f"{each['device']:8} {each['name']}, {decimal(each['memory_bytes'])}" for each in result["devices"]]
    lines += ["", *(f"{check['status']:8} {check['detail']}" for check in result["checks"])]
    return Output(result, "\n".join(lines), failed=not result["passed"])
