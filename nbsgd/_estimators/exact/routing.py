"""Which arguments of a search's `fit` reach the splitter and the scorer."""

from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from nbsgd._selection.fold_path import UserArguments


def make_router(search: Any) -> MetadataRouter:
    """Route to `cv` and `scoring` what they request, as GridSearchCV does."""
    router = MetadataRouter(owner=type(search).__name__).add_self_request(search)
    for name, consumer, method in _consumers(search):
        # A consumer that requests nothing gets the groups or the weights by default.
        if any(alias is not None for alias in _requests(consumer, method).values()):
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(**{name: consumer}, method_mapping=mapping)
    return router


def route(
    search: Any, X: Any, y: Any, sample_weight: Any, groups: Any, params: dict[str, Any]
) -> UserArguments:
    """Distribute the arguments of `fit`, by their requests if routing is on."""
    if not get_config()["enable_metadata_routing"]:
        if params:
            raise TypeError(
                f"fit got the unexpected argument(s) {sorted(params)}. Others than its "
                "own need metadata routing, and a cv or scoring that requests them."
            )
        return UserArguments(X, y, {"groups": groups}, {}, True)
    own = {"sample_weight": sample_weight, "groups": groups}
    given = params | {key: value for key, value in own.items() if value is not None}
    routed = process_routing(search, "fit", **given) if given else {}
    for_splitter, for_scorer = (
        dict(routed[name][method]) if name in routed else {}
        for name, _, method in _consumers(search)
    )
    is_unset = _requests(search.scoring, "score").get("sample_weight") is None
    return UserArguments(X, y, {"groups": groups} | for_splitter, for_scorer, is_unset)


def _consumers(search: Any) -> list[tuple[str, Any, str]]:
    return [("splitter", search.cv, "split"), ("scorer", search.scoring, "score")]


def _requests(consumer: Any, method: str) -> Mapping[str, Any]:
    return getattr(get_routing_for_object(consumer), method).requests
