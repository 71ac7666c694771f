"""The reader of version 1, which stored the working objects of its release field by field."""

from typing import Any

from sensoradd._archive import Part

_FIELDS = {
    "state": "search ledger=buffer blend=fusion bank=active watch=monitor candidate drifts "
    "negative stuck",
    "search": "offers required queue trials earlier reason",
    "offer": "keys cost",
    "trial": "sensor pem score gain stderr coverage spent stop reason verdict low high start end "
    "blocks cost",
    "candidate": "start blend=fusion evidence",
    "comparison": "rows heard=covered judged spoke=scored block without with_it recent",
    "block": "negatives positives",
    "recent": "ids y scores",
    "watch": "recent pems block",
    "ledger": "max_pending rows expired strays=unmatched turn delay pending labelled",
    "row": "serials values log_ratios kept score pair number id y",
    "bank": "channels=sensors switched=next_serial clock=rows values y",
    "channel": "name keys serial stream=model schema taught counts upto=trained_at",
    "stack": "half_life moments rows log_ratios y",
    "mean": "half_life moments rows log_ratios y",
    "moments": "counts sums products",
    "ramp": "half_life rows basis moments held labels",
    "gaussian": "half_life statistics",
}
PARTS = {f"live-{name}": Part(dict, fields) for name, fields in _FIELDS.items()}
"""Each of its objects is decoded as a dict, with `old=new` where a key has since been renamed."""


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """Return the decoded content in the current layout. What it lacks has a default."""
    run: dict[str, Any] = {"settings": old["settings"], "code": old["code"], **old["state"]}
    search, buffer = run["search"], run["buffer"]
    search["offers"] = [{"name": name, **offer} for name, offer in search["offers"].items()]
    buffer["pending"] = list(buffer["pending"].values())
    buffer["labelled"] = [row for _, row in buffer["labelled"]]
    for sensor in run["active"]["sensors"]:
        sensor["categories"] = sensor.pop("schema").categories
        sensor["known"] = sensor.pop("taught").categories
    if candidate := run["candidate"]:
        candidate |= candidate.pop("evidence")
    return run
