import runpy
from pathlib import Path

STUDY = Path(__file__).parent.parent / "examples" / "selective_voting.py"


def test_the_quick_study_prints_four_tables(capsys):
    runpy.run_path(STUDY)["main"](["--quick"])
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.startswith("| ---") for line in lines) == 4

    def pem(label):
        return next(float(line.split("|")[2]) for line in lines if line.startswith(f"| {label} |"))

    assert pem(1) == pem("best_single") > 0
    assert pem(3) == pem("mean")
