"""Which arguments of `fit` reach the splitter and the scorer."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object


class Arguments(NamedTuple):
    """X and y as the caller gave them, and the keywords of `split` and the scorer."""

    X: Any
    y: Any
    for_splitter: dict[str, Any]
    for_scorer: dict[str, Any]
    weighs_scores: bool

    @classmethod
    def route(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        params: Mapping[str, Any],
        search: Any,
    ) -> Self:
        """Follow the requests of `search.cv` and `search.scoring`, if routing is on.

        Unless they say otherwise, the one gets `groups` and the other the weights.
        """
        split, score = _requests(search)
        if unknown := params.keys() - {*_wanted(split), *_wanted(score)}:
            raise TypeError(
                f"fit got the unexpected argument(s) {sorted(unknown)}. Others than "
                "its own need metadata routing, and a cv or scoring that requests them."
            )
        given = {**params, "sample_weight": sample_weight, "groups": groups}
        for_splitter, for_scorer = (
            {name: given[key] for key, name in wanted.items() if key in given}
            for wanted in (_wanted(split), _wanted(score))
        )
        for_splitter.setdefault("groups", groups)
        return cls(X, y, for_splitter, for_scorer, score.get("sample_weight") is None)


def request_for_helpers(own: MetadataRequest, search: Any) -> MetadataRequest:
    """Add to the requests of `fit` those of the search's splitter and scorer."""
    for requests in _requests(search):
        # The weights also change the fits, so they need a request of their own.
        for key in _wanted(requests).keys() - {"sample_weight"}:
            if own.fit.requests.get(key) is None:
                own.fit.add_request(param=key, alias=True)
    return own


def _requests(search: Any) -> list[Mapping[str, Any]]:
    if not get_config()["enable_metadata_routing"]:
        return [{}, {}]
    helpers = {"split": search.cv, "score": search.scoring}
    return [
        getattr(get_routing_for_object(helper), method).requests
        for method, helper in helpers.items()
    ]


def _wanted(requests: Mapping[str, Any]) -> dict[str, str]:
    """Map each name under which something is to be passed to its own name."""
    return {
        name if alias is True else alias: name
        for name, alias in requests.items()
        if alias is True or (isinstance(alias, str) and alias.isidentifier())
    }
