"""Errors in the form that OpenAI's clients read."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.responses import JSONResponse

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        sentence = message[:1].upper() + message[1:]
        self.body = {"error": {"message": sentence, "type": kind, "param": param, "code": code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, _HEADERS.get(self.status))


def validated[Fields: BaseModel](fields: type[Fields], given: Mapping[str, Any]) -> Fields:
    """A null counts as not given."""
    try:
        return fields.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))[:100]
        if problem["type"] == "extra_forbidden":
            raise ApiError(400, "unsupported_parameter", f"This server has no {name!r}. Leave it out.", name) from None
        raise ApiError(400, "invalid_value", f"Check {name!r}. {problem['msg']}.", name) from None
