"""Prune a boosted ensemble: each of its members is a ready-made sensor.

The members learn from one part of the rows and are chosen on another, since a member's answers on
its own training rows would flatter it. A third part tests the choice.
"""

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from sensoradd import Controller, Sensor, fusion, measures, rules

X, benign = load_breast_cancer(return_X_y=True)
X_rest, X_test, y_rest, y_test = train_test_split(X, benign == 0, test_size=0.3, random_state=0)
X_train, X_choose, y_train, y_choose = train_test_split(
    X_rest, y_rest, test_size=0.5, random_state=0
)

boosted = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=50, random_state=0)
members = {f"stump {i}": own for i, own in enumerate(boosted.fit(X_train, y_train).estimators_, 1)}


def answers(rows):
    return pd.DataFrame({name: own.predict_proba(rows)[:, 1] for name, own in members.items()})


sensors = [Sensor.from_probabilities(name, p.to_numpy()) for name, p in answers(X_choose).items()]
result = Controller(y_choose, fusion=fusion.Stack(), rule=rules.Never()).run(sensors)

whole = measures.pem(y_test, boosted.decision_function(X_test))
pruned = result.evaluate(answers(X_test), y_test)["pem"]
print(f"All {len(members)} members: test PEM {whole:.3f}")
print(f"The {len(result.sensors)} that were kept: test PEM {pruned:.3f}")
