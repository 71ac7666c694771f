"""Draw the README's plot, docs/steps.png, from the run of `sensoradd demo`."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sensoradd import Controller, prior_order, report, split_sensors

pixels, digits = load_digits(return_X_y=True, as_frame=True)
y = digits == 8
rest, _ = train_test_split(y.index, test_size=0.3, stratify=y, random_state=0)
stream, pilot = train_test_split(rest, test_size=250, stratify=y[rest], random_state=0)

sensors = split_sensors(pixels.loc[stream])
order = prior_order(pixels.loc[pilot], y[pilot])
result = Controller(y[stream], candidates=len(order)).run(sensors[name] for name in order)

figure = Figure((8, 4), layout="constrained")
report.plot_steps(result, figure.subplots())
figure.savefig(Path(__file__).parent.parent / "docs" / "steps.png", dpi=100)
print(f"Kept {len(result.sensors)} of the {len(result.acquired)} pixels tried, of {len(order)}.")
