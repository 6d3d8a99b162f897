"""The user's own words for the names in a table or figure."""

from collections.abc import Mapping


def relabelled(name: str, labels: Mapping[str, str]) -> str:
    """A run's or group's name. In one such as "lr=0.1, size=8", each hyperparameter can have a label too."""
    if name in labels:
        return labels[name]
    settings = (setting.partition("=") for setting in name.split(", "))
    return ", ".join((labels.get(key, key) if sign else key) + sign + value for key, sign, value in settings)
