"""A key's agents, listed as models."""

from adapter.api.call import Call
from adapter.model.errors import ApiError
from adapter.wire.shapes import ModelObject, Models


def model_not_found() -> ApiError:
    message = (
        "No such model, or this key may not use it. Send the name of an agent; GET /v1/models lists them."
    )
    return ApiError(404, "model_not_found", message, "model")


async def list_models(call: Call) -> None:
    await call.json(Models([ModelObject(name) for name in sorted(call.agents)]))


async def retrieve(call: Call) -> None:
    name = call.path_param("model")
    if name not in call.agents and name != call.base.default_model:
        raise model_not_found()
    await call.json(ModelObject(name))
