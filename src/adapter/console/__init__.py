"""The operators' pages, at /console."""

from litestar.types import ControllerRouterHandler

from adapter.api.services import Services


def handlers(services: Services) -> list[ControllerRouterHandler]:
    return []
