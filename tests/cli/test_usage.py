import pytest


@pytest.mark.parametrize(
    "arguments",
    [["finetune", "--train=a", "--out=b"], ["finetune", "--train=a", "--out=b", "--model=m", "--set=seed"], ["eval"]],
)
def test_wrong_usage_exits_2(cli, tmp_path, arguments):
    done = cli(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr and not done.stdout
