"""`sensoradd demo`: the whole job on the handwritten digits that ship with scikit-learn."""

from typing import Annotated

import typer

from sensoradd._search import SensorTable
from sensoradd.cli._options import JsonFlag
from sensoradd.cli._output import console, print_data, step_printer
from sensoradd.ordering import prior_order
from sensoradd.result import result_of
from sensoradd.rules import Never
from sensoradd.selection import KeepAll


def demo(
    digit: Annotated[int, typer.Option(min=0, max=9, help="The digit to find.")] = 8,
    as_json: JsonFlag = False,
) -> None:
    """Find one handwritten digit from as few of its 64 pixels as will do."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    y = digits == digit
    rest, test = train_test_split(y.index, test_size=0.3, stratify=y, random_state=0)
    stream, pilot = train_test_split(rest, test_size=250, stratify=y[rest], random_state=0)
    out = console(stderr=as_json)
    out.print(
        f"Finding the digit {digit} in scikit-learn's handwritten digits; each pixel is a sensor.\n"
        f"{len(pilot)} pilot rows set the order, {len(stream):,} rows judge each step by PEM "
        f"(2 AUC - 1), and {len(test)} stay untouched.\n"
    )
    order = prior_order(pixels.loc[pilot], y[pilot])
    table = SensorTable.of(pixels.loc[stream], y[stream], order=order)
    result = result_of(table.search(step_printer(out)))
    out.print(f"\n{result}\n")
    everything = result_of(table.search(rule=Never(), selection=KeepAll()))
    for rival in (result, everything):
        score = rival.evaluate(pixels.loc[test], y[test])["pem"]
        out.print(f"PEM on the untouched rows with {len(rival.sensors):>2} pixels: {score:.3f}")
    if as_json:
        print_data(result.to_dict())
