"""Kubernetes label selectors."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from isoline.api.schema.declarations import EMPTY, FrozenMap, OneOf, Record, Violation


class LabelSelectorRequirement(Record, frozen=True, kw_only=True):
    key: str
    """The label's key."""
    operator: Annotated[str, OneOf("In", "NotIn", "Exists", "DoesNotExist")]
    """How it is tested."""
    values: tuple[str, ...] = ()
    """For In and NotIn."""

    def check(self) -> Iterator[Violation]:
        if self.operator in ("In", "NotIn") and not self.values:
            yield ("values",), f"is required when operator is {self.operator}"
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            yield ("values",), f"must be empty when operator is {self.operator}"

    def matches(self, labels: Mapping[str, str]) -> bool:
        """A malformed requirement matches nothing, so that a typo never widens a selection."""
        if not self.key:
            return False
        match self.operator, bool(self.values):
            case "In", True:
                return labels.get(self.key) in self.values
            case "NotIn", True:
                return labels.get(self.key) not in self.values
            case "Exists", False:
                return self.key in labels
            case "DoesNotExist", False:
                return self.key not in labels
        return False


class LabelSelector(Record, frozen=True, kw_only=True):
    """Picks objects by their labels."""

    match_labels: FrozenMap[str] = EMPTY
    """Labels that they must have."""
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()
    """Tests that they must all pass."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        """An empty selector matches everything."""
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )
